"""`lyapswitch certify` as a Ray job; with `survey` or `check` as the first argument, that command.

ray job submit --working-dir . -- python jobs/certify.py pendulum --out s3://bucket/pendulum
ray job submit --working-dir . -- python jobs/certify.py survey pendulum --vary m=0.5:2:16 --out s3://bucket/map
"""

import sys

from lyapswitch.cli import main

if __name__ == "__main__":
    arguments = sys.argv[1:]
    sys.exit(main(arguments if arguments[:1] in (["survey"], ["check"]) else ["certify", *arguments]))
