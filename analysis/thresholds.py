"""Each fixed mode's measured thresholds against the predicted ones.

python analysis/thresholds.py STUDY_FOLDER
"""

import argparse

from lyapswitch.errors import InputError
from lyapswitch.sweeps.analysis import Results, comparisons, safety, scores

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", help="what `lyapswitch sweep --out` wrote")
try:
    results = Results(parser.parse_args().folder)
except InputError as error:
    parser.error(str(error))

ratios = comparisons(results).pivot_table("ratio", ["predictor", "event"], "method", "median", sort=False)
print("Predicted over measured, median over seeds", ratios.to_string(float_format="{:.3g}".format), sep="\n")
print("\nScores", scores(results).to_string(float_format="{:.3g}".format), sep="\n")
print("\nThe safe rate", safety(results).to_string(float_format="{:.3g}".format), sep="\n")
