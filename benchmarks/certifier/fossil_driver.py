"""Fossil 2.0 on one of our problems, or on one of its own benchmarks. This runs under Fossil's own interpreter."""

import dataclasses
import functools
import importlib
from unittest import mock

import fossil
import sympy
import torch
from benchmarks.certifier.protocol import Row, Timed, serve


def configuration(source: Row, samples: int, neurons: int) -> fossil.CegisConfig:
    """The settings of Fossil's own stability benchmarks, on the problem's dynamics and radii."""
    (mode,) = source["modes"].values()
    field = sympy.lambdify(source["states"], [sympy.sympify(mode["dynamics"][state]) for state in source["states"]])

    class Model(fossil.control.DynamicalModel):
        n_vars = len(source["states"])

        def f_torch(self, v: torch.Tensor) -> list[torch.Tensor]:
            return field(*v.T)

        def f_smt(self, v: list[object]) -> list[object]:
            return field(*v)

    domain = fossil.domains.Torus([0.0] * Model.n_vars, float(source["domain"]["ball"]), float(source["exclude"]))
    return fossil.CegisConfig(
        SYSTEM=Model,
        N_VARS=Model.n_vars,
        DOMAINS={fossil.XD: domain},
        DATA={fossil.XD: domain._generate_data(samples)},
        CERTIFICATE=fossil.CertificateType.LYAPUNOV,
        TIME_DOMAIN=fossil.TimeDomain[source.get("time", "continuous").upper()],
        VERIFIER=fossil.VerifierType.DREAL,
        ACTIVATION=[fossil.ActivationType.SQUARE],
        N_HIDDEN_NEURONS=[neurons],
        LLO=True,
        CEGIS_MAX_ITERS=25,
    )


def benchmark(name: str) -> fossil.CegisConfig:
    """The settings, sets and model that this script of Fossil's `experiments/benchmarks` would run."""
    with mock.patch("fossil.main.run_benchmark") as run:
        importlib.import_module(f"experiments.benchmarks.{name}").test_lnn(mock.Mock())
    return run.call_args.args[0]


@functools.cache
def warm_up() -> None:
    modes = {"only": {"dynamics": {"a": "-a", "b": "-b"}}}
    fossil.synthesise(
        configuration({"states": ["a", "b"], "domain": {"ball": 1}, "exclude": 0.5, "modes": modes}, 50, 4)
    )


def work(job: Row, timed: Timed) -> Row:
    warm_up()
    config = (
        benchmark(job["script"]) if "script" in job else configuration(job["source"], job["samples"], job["neurons"])
    )
    config = dataclasses.replace(config, VERBOSE=0, SEED=167 + 4 * job["seed"])  # the seeds of its own repeats
    with timed():
        result = fossil.synthesise(config)
    return {"outcome": "certified" if result.res else "undecided"}


if __name__ == "__main__":
    serve(work)
