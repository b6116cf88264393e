"""The drift of V and the decay of the distance outside the floor, for each preset and seed.

python analysis/drift.py STUDY_FOLDER
"""

import argparse

from lyapswitch.errors import InputError
from lyapswitch.sweeps.analysis import Results, drift, drift_by_seed

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", help="what `lyapswitch sweep --out` wrote")
try:
    results = Results(parser.parse_args().folder)
except InputError as error:
    parser.error(str(error))

print(drift_by_seed(results).sort_index().to_string(float_format="{:.4g}".format))
print("\nMedian over seeds", drift(results).to_string(float_format="{:.4g}".format), sep="\n")
