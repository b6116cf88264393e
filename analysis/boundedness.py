"""How high a rate each method survives, and the switched presets against the best fixed mode.

python analysis/boundedness.py STUDY_FOLDER
"""

import argparse

from lyapswitch.errors import InputError
from lyapswitch.sweeps.analysis import Results, boundedness, reach

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", help="what `lyapswitch sweep --out` wrote")
try:
    results = Results(parser.parse_args().folder)
except InputError as error:
    parser.error(str(error))

print(boundedness(results).to_string(float_format="{:.4g}".format))
for preset in ("classic", "auto"):
    print(f"\nCollapse of {preset}", reach(results, preset).to_string(float_format="{:.4g}".format), sep="\n")
