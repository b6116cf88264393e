"""`lyapswitch sweep` as a Ray job.

ray job submit --working-dir . -- python jobs/sweep.py study.yaml --out s3://bucket/study
"""

import sys

from lyapswitch.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
