"""Linear modes in many states, either side of known limits."""

import numpy as np
import pytest
from scipy import linalg

import lyapswitch as ls
from large_models import NAMES, N, assert_motions_converge, certify, dense, reloaded
from lyapswitch.checking.kinds.large import MatrixCertificate
from lyapswitch.core.errors import InputError


def linear(*blocks, rest=-1.0, **keys):
    modes = {f"m{k}": {"A": dense(block, rest)} for k, block in enumerate(blocks)}
    return ls.Problem(**{"states": NAMES, "domain": {"ball": 1}, "modes": modes, "switching": "arbitrary"} | keys)


def embedded(block, n=10):
    return linalg.block_diag(block, -np.eye(n - len(block)))


@pytest.mark.parametrize("time", ["continuous", "discrete"])
def test_one_mode_either_side_of_neutral(time):
    turn, step = np.array([[0.6, 0.8], [-0.8, 0.6]]), time == "discrete"
    for rate, verdict in ((-1e-6, "certified"), (1e-6, "refuted")):
        block = turn * (1 + rate) if step else turn + (rate - 0.6) * np.eye(2)
        result = certify(linear(block, rest=0.5 if step else -1, time=time))
        assert result.verdict == verdict
        assert result.witness.replay() if result.witness else result.certificate.check().verdict == "certified"


def test_a_common_quadratic_either_side_of_its_limit():
    """[[-1, -a], [1/a, -1]] and the pure spiral have one exactly while a < 3 + √8."""
    for a, found in ((5.8, True), (5.86, False)):
        result = certify(linear([[-1, -1], [1, -1]], [[-1, -a], [1 / a, -1]]))
        assert (result.verdict == "certified") == found and result.verdict != "refuted"


def test_a_dwell_time_either_side_of_its_limit(tmp_path):
    """The pair is unstable below 2.7078, and quadratics prove 2.7508."""
    pair = [[0, 1], [-10, -1]], [[0, 1], [-0.1, -0.5]]
    certificate = certify(linear(*pair, dwell=2.8)).certificate
    assert_motions_converge(certificate, 120)
    assert reloaded(certificate, tmp_path).check().verdict == "certified"

    def hurry(data):
        data["dwell"], data["problem"]["dwell"] = 2.7, "2.7"

    assert reloaded(certificate, tmp_path, hurry).check().verdict != "certified"
    assert certify(linear(*pair, dwell=2.6)).verdict == "refuted"
    with pytest.raises(InputError, match="SMT-LIB has no term"):
        certificate.exported()


def test_the_least_dwell_time_and_an_average_one():
    modes = {"a": {"A": embedded([[0, 1], [-10, -1]])}, "b": {"A": embedded([[0, 1], [-0.1, -0.5]])}}
    problem = ls.Problem(states=NAMES[:10], domain={"ball": 1}, modes=modes, switching="arbitrary", dwell="minimize")
    assert 2.7508 <= certify(problem).certificate.dwell < 2.8
    certificate = certify(problem.replace(dwell={"average": 12, "burst": 2})).certificate
    assert isinstance(certificate, MatrixCertificate)
    rushed = problem.replace(dwell={"average": 2.7, "burst": 2}).question
    assert MatrixCertificate.decode(rushed, certificate.encode()).check().verdict != "certified"


def test_sampled_feedback_either_side_of_its_longest_interval(tmp_path):
    """Sampled every 1.7294 s or less often, this loop is unstable."""
    mode = {"A": embedded([[0, 1, 0], [0, -0.1, 0.1], [0, 0, 0]]), "dwell": [0.5, 1.72]}
    switch = {"from": "hold", "to": "hold", "reset": {"x2": "-3.75*x0 - 11.5*x1"}}
    problem = ls.Problem(states=NAMES[:10], domain={"ball": 1}, modes={"hold": mode}, switching=[switch])
    certificate = certify(problem).certificate
    assert isinstance(certificate, MatrixCertificate)
    assert_motions_converge(certificate, 60)

    def linger(data):
        data["problem"]["modes"]["hold"]["dwell"][1] = "1.735"

    assert reloaded(certificate, tmp_path, linger).check().verdict != "certified"


def test_a_resonance_between_the_stays_of_a_grid_is_not_missed(tmp_path):
    """A half turn is undone by the reset, and a quarter turn is not; the ends of the range are half turns apart."""
    spin, switch = embedded([[0, 8 * np.pi], [-8 * np.pi, 0]]), {"from": "m", "to": "m"}
    switch["reset"] = {"x0": "0.9*x0 + 0.9*x1", "x1": "0.9*x1"}
    modes = {"m": {"A": spin, "dwell": [1, 1]}}
    certificate = certify(
        ls.Problem(states=NAMES[:10], domain={"ball": 1}, modes=modes, switching=[switch])
    ).certificate

    def widen(data):
        data["problem"]["modes"]["m"]["dwell"][1] = "2"

    assert reloaded(certificate, tmp_path, widen).check().verdict != "certified"


def test_dropped_steps_either_side_of_their_limit(tmp_path):
    modes = {"on": {"A": 0.5 * np.eye(10), "dwell": [1, 1]}, "off": {"A": 1.25 * np.eye(10), "dwell": [1, 3]}}
    problem = ls.Problem(states=NAMES[:10], time="discrete", domain={"ball": 1}, modes=modes, switching="arbitrary")
    certificate = certify(problem).certificate
    assert isinstance(certificate, MatrixCertificate)
    assert_motions_converge(certificate, 200)

    def drop_more(data):
        data["problem"]["modes"]["off"]["dwell"][1] = "4"

    assert reloaded(certificate, tmp_path, drop_more).check().verdict != "certified"


def test_a_share_too_small_for_a_double_is_still_told():
    states = [f"x{i}" for i in range(600)]
    domain, modes = {"box": {x: [-1, 1] for x in states}}, {"m": {"dynamics": [f"-{x}" for x in states]}}
    result = certify(ls.Problem(states=states, domain=domain, modes=modes))
    assert result.certificate.share == 0 and "covers about 1e-644% of" in result.summary()


@pytest.mark.parametrize(("least", "safe"), [(0, False), (1, True)])
def test_a_first_stay_of_no_steps_may_end_in_a_reset(least, safe):
    """With no step before it, the reset and the next step take x0 = 0.2 to 1.8, outside the domain."""
    modes = {"a": {"A": 0.01 * np.eye(N), "dwell": [least, 3]}, "b": {"A": 0.9 * np.eye(N)}}
    switching = [{"from": "a", "to": "b", "reset": {x: f"10*{x}" for x in NAMES}}]
    certificate = certify(linear(time="discrete", modes=modes, switching=switching)).certificate
    assert certificate.contains("a", np.outer([0.05, 0.2], np.eye(N)[0])).tolist() == [True, safe]
