"""Where each predictor is within 20%: one table and one figure from a folder of studies."""

import argparse
from pathlib import Path

from lyapswitch import InputError
from lyapswitch.sweeps.analysis import Results, regimes
from lyapswitch.sweeps.report.figures import regime_map

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="it holds a folder for each study, and gets regimes.png")
folder = parser.parse_args().folder
try:
    studies = {path.parent.name: Results(path.parent) for path in sorted(folder.glob("*/study.parquet"))}
except InputError as error:
    parser.error(str(error))
if not studies:
    parser.error(f"no folder in {folder} holds a study")
table = regimes(studies)
cells = table["within_20_percent"].astype(str) + "/" + table["cases"].astype(str)
cells += table["median_factor_off"].map(" ({:.2f}×)".format)
print("Cases within 20%, and the median factor by which the prediction was off")
for event, rows in cells.rename("cell").reset_index().groupby("event", sort=False):
    wide = rows.pivot(index="regime", columns="predictor", values="cell")[rows["predictor"].unique()]
    print(f"\nAgainst {event}", wide.to_string(), sep="\n")
regime_map(table).savefig(folder / "regimes.png")
