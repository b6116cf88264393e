"""`lyapswitch certify` as a Ray job; with another command as the first argument, such as `survey` or `rate`, that one.

ray job submit --working-dir . -- python jobs/certify.py pendulum --out s3://bucket/pendulum
ray job submit --working-dir . -- python jobs/certify.py survey pendulum --vary m=0.5:2:16 --out s3://bucket/map
"""

import sys

from lyapswitch.cli import COMMANDS, main

if __name__ == "__main__":
    arguments = sys.argv[1:]
    named = arguments and arguments[0] in (*COMMANDS, "--version")
    sys.exit(main(arguments if named else ["certify", *arguments]))
