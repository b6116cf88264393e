"""Find where optimizers turn unstable, on Ray Tune. The same command again resumes."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", metavar="CONFIG", help="a YAML file (default: the MNIST study)")
    parser.add_argument("--out", required=True, metavar="DIR", help="a folder, or a URI such as s3://bucket/study")
    parser.add_argument("--data", metavar="DIR", help="the folder that holds MNIST/raw (default: download to ./data)")
    parser.add_argument("--quick", action="store_true", help="a small study of about a minute")
    parser.add_argument("--address", metavar="RAY_ADDRESS", help="HOST:PORT of a Ray cluster to run on")
    parser.add_argument(
        "--workers", type=int, metavar="N", help="CPUs of the local Ray (default: one a core); 0 for no Ray"
    )
    parser.add_argument(
        "--gpus", type=float, metavar="SHARE", help="of a GPU, for each trial (default: by the cluster)"
    )
    parser.add_argument(
        "--wait", type=float, default=300.0, metavar="SECONDS", help="how long to wait for a free CPU (default: 300)"
    )


def run(args: argparse.Namespace) -> int:
    from lyapswitch.cli.report import summarise
    from lyapswitch.sweeps import run_study

    options = {name: getattr(args, name) for name in ("data", "quick", "address", "workers", "wait", "gpus")}
    summarise(run_study(args.config, args.out, **options))
    return 0
