"""Nonlinear terms and disturbances in many states, either side of known limits."""

import dataclasses
import json
from fractions import Fraction

import numpy as np
import pytest

import lyapswitch as ls
from large_models import NAMES, N, assert_motions_converge, certify, exactly, reloaded, ring
from lyapswitch.checking.kinds.large import CompositeCertificate, MatrixCertificate
from lyapswitch.core.errors import InputError
from lyapswitch.core.model.lure import lure_form
from lyapswitch.core.taylor.tape import Tape


def heated_rooms(weather, time="continuous"):
    """A ring of 12 rooms. At the worst, each settles where x + tanh(x) is the weather."""
    rates = [f"d - x{i} - tanh(x{i}) + (x{(i + 1) % 12} - x{i})" for i in range(12)]
    modes = {
        name: {"dynamics": [f"{f'x{i} + ' if time == 'discrete' else ''}{k}*({rate})" for i, rate in enumerate(rates)]}
        for name, k in (("slow", 0.1), ("fast", 0.2))
    }
    box = {f"x{i}": [-5, 5] for i in range(12)}
    keys = {"parameters": {"d": weather}, "switching": "arbitrary", "time": time}
    return ls.Problem(states=list(box), domain={"box": box}, modes=modes, **keys)


def test_the_lure_form_is_the_field():
    row = "-me + 2*sin(next - me + 1) - 2*sin(1) + k*me*next^2"
    row += " - sat(3*me - next, -1, 2) + pi*next + sin(me - next - 1) + sin(1)"
    system = ring(row, 5, parameters={"k": [1, 2]}).system
    lure = lure_form(system, system.modes["m"].field)
    points = np.random.default_rng(0).uniform(-2, 2, (50, 6))
    z, total = points[:, :5] @ lure.C.middle.T, points[:, :5] @ lure.A.middle.T
    for (function, ports), column in zip(lure.channels, lure.B.middle.T, strict=True):
        values, start = (Tape([function])(np.hstack([part, points[:, 5:]])) for part in (z[:, ports], 0 * z[:, ports]))
        total += (values - start) * column
    assert np.allclose(total, Tape(system.modes["m"].field)(points), atol=1e-12)


@pytest.mark.parametrize(
    ("row", "keys"),
    [
        ("-me + 0.6*tanh(next) + 0.1*me^3", {}),
        ("0.4*me + k*sin(next)", {"time": "discrete", "parameters": {"k": [-0.5, 0.5]}}),
    ],
)
def test_sectors(row, keys, tmp_path):
    certificate = ls.certify(ring(row, 14, **keys), candidate="quadratic", workers=0).certificate
    assert isinstance(certificate, MatrixCertificate) and reloaded(certificate, tmp_path).check().verdict == "certified"
    assert_motions_converge(certificate, 60, parameters="random")

    def narrow(data):
        data["sectors"]["m"]["spreads"][0] *= 0.9

    assert "'sector'" in reloaded(certificate, tmp_path, narrow).check().reason
    assert (
        reloaded(certificate, tmp_path, lambda data: data.update(level=1.01 * data["level"])).check().verdict
        != "certified"
    )


@pytest.mark.parametrize(("row", "time"), [("-me + next^2", "continuous"), ("0.5*me + 0.5*next^2", "discrete")])
def test_a_ring_is_proved_up_to_its_other_equilibrium(row, time, tmp_path):
    certificate = certify(ring(row, time=time, goal="region")).certificate
    assert isinstance(certificate, CompositeCertificate)
    assert certificate.contains("m", np.outer([0.9, 1.0], np.ones(N))).tolist() == [True, False]

    def enlarge(data):
        data["reaches"] = [1.1 * reach for reach in data["reaches"]]
        for function in data["functions"]:
            function["weights"][0] /= 1.1**2

    assert reloaded(certificate, tmp_path, enlarge).check().verdict == "refuted"
    assert reloaded(certificate, tmp_path, lambda data: data.update(level=1.5)).check().verdict == "refuted"
    assert (
        reloaded(certificate, tmp_path, lambda data: data["reaches"].__setitem__(3, 0.5)).check().verdict == "refuted"
    )


@pytest.mark.parametrize("low", [-2, 0])
def test_the_greatest_function_falls_at_each_step_in_exact_arithmetic(low):
    """The corners and faces of the region are tried, where the subsystems' conditions are tightest."""
    names, random = [f"x{i}" for i in range(4)], np.random.default_rng(0)
    keys = {"time": "discrete", "goal": "region", "domain": {"box": dict.fromkeys(names, (low, 2))}}
    certificate = certify(
        ring("0.3*me + 0.4*next + 0.3*me*next", 4, subsystems=[[x] for x in names], **keys)
    ).certificate

    def highest(point):
        forms = zip(certificate.forms, point, strict=True)
        return max(Fraction(form.weights.item()) * (Fraction(form.basis.item()) * part) ** 2 for form, part in forms)

    ends = [Fraction(0.999999 / np.sqrt(certificate.value("m", axis)[0])) for axis in np.eye(4)[:, None]]
    assert min(ends) > 0.85  # another equilibrium is at 1
    for shares in [np.ones(4), *random.uniform(low, 2, (40, 4)).clip(-1, 1)]:
        point = [end * Fraction(share) for end, share in zip(ends, shares, strict=True)]
        image = exactly(certificate.system.modes["m"].field, point)
        assert highest(image) < highest(point) <= 1 and min(image) >= low


@pytest.mark.parametrize(("sign", "reproduction"), [(1, 0.99), (-1, 0.99), (1, 1.01)])
def test_an_epidemic_either_side_of_its_threshold(sign, reproduction, tmp_path):
    """Its equilibrium is a corner of the box, and beyond the box it would blow up."""
    domain = {"box": dict.fromkeys(NAMES, sorted([0, sign]))}
    result = certify(ring(f"{reproduction}*(1 - ({sign})*me)*next - me", domain=domain))
    assert result.verdict == ("certified" if reproduction < 1 else "refuted")
    if reproduction < 1:
        certificate = reloaded(result.certificate, tmp_path)
        assert certificate.check().verdict == "certified" and 0.8 < certificate.share < 1
        assert certificate.contains("m", sign * np.outer([0.9, -0.01], np.ones(N))).tolist() == [True, False]
        assert 0 in certificate.extent["x0"]


@pytest.mark.parametrize(("row", "time"), [("-me - 0.1*next", "continuous"), ("0.5*me - 0.1*next", "discrete")])
def test_a_side_through_the_equilibrium_must_not_be_crossed(row, time):
    result = certify(ring(row, time=time, domain={"box": dict.fromkeys(NAMES, (0, 1))}))
    assert result.verdict == "undecided" and "cross that side" in result.reason


def test_a_signal_that_may_have_either_sign_is_not_taken_to_keep_one():
    """The first state rises wherever x2 exceeds x1 by a quarter."""
    rows = ["-x0 + 4*x0*(x2 - x1)", "-x1", "-x2"]
    keys = {
        "domain": {"box": dict.fromkeys(NAMES[:3], (0, 1))},
        "subsystems": [[x] for x in NAMES[:3]],
        "goal": "region",
    }
    certificate = certify(ring("-me", 3, **keys).replace(modes={"m": {"dynamics": rows}})).certificate
    assert 0.1 < certificate.reaches[2] < 0.25


def test_another_equilibrium_refutes_convergence_from_the_whole_domain():
    result = certify(ring("-me + next^2", 3, subsystems=[["x0"], ["x1"], ["x2"]]))
    assert result.verdict == "refuted" and "goal: region" in result.reason


def test_what_structure_cannot_do_is_said():
    result = certify(ring("-me + d", parameters={"d": [-10, 10]}))
    assert result.verdict == "undecided" and "try narrower ranges" in result.reason
    with pytest.raises(InputError, match="past 32 states"):
        ls.certify(ring("-me"), candidate="neural")


@pytest.mark.parametrize("time", ["continuous", "discrete"])
def test_a_disturbance_gets_a_bound_within_a_quarter_of_the_true_one(time, tmp_path):
    weather = 0.3 + np.tanh(0.3)
    certificate = ls.certify(heated_rooms([-weather, weather], time), workers=0).certificate
    assert all(0.3 < high == -low < 0.375 for low, high in certificate.ultimate.values())
    certificate.save(tmp_path / "certificate.json")
    assert ls.Certificate.load(tmp_path).check(workers=0).certificate.ultimate == certificate.ultimate
    for worse in ([-1.5 * weather, 1.5 * weather], [0, 1.5 * weather], 1.5 * weather):
        data = json.loads(certificate.to_json()) | {"problem": heated_rooms(worse, time).source}
        (tmp_path / "certificate.json").write_text(json.dumps(data))
        other = ls.Certificate.load(tmp_path)
        assert other.ultimate["x0"][1] > 0.457 or not other.check(workers=0)
    first, *_, last = certificate.stages
    assert not dataclasses.replace(certificate, stages=(first, last)).check(workers=0)  # its sectors are too narrow
    assert not dataclasses.replace(certificate, level=certificate.limits[0]).check(workers=0)
