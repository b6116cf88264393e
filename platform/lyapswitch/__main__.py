"""`python -m lyapswitch`."""

import sys

from lyapswitch.cli import main

sys.exit(main())
