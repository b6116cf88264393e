import pytest
from benchmarks.units import carried, versions

import lyapswitch as ls
from lyapswitch.core.questions.problem import EXAMPLES

SLOW = ("dwell_time", "pendulum_dwell", "van_der_pol", "van_der_pol_stiff", "van_der_pol_switched")  # benchmark only
GROWN = ("chain4", "fossil_poly2")  # with no `goal`, their regions grow for many seconds


@pytest.mark.parametrize("name", [name for name in ls.examples() if name not in SLOW])
def test_the_answer_does_not_depend_on_units_or_shears(name):
    example = ls.load(name).replace(goal="domain") if name in GROWN else ls.load(name)
    plain, scaled, sheared = (ls.certify(problem, workers=0) for problem in versions(example).values())
    assert plain.verdict == scaled.verdict == sheared.verdict != "undecided"
    if plain.certificate:
        assert plain.certificate.bound == scaled.certificate.bound == sheared.certificate.bound == 0
        assert scaled.certificate.share == pytest.approx(plain.certificate.share, rel=0.1)


@pytest.mark.parametrize("name", ["chain4", "fossil_nonpoly2", "hysteresis", "jsr_stable", "three_modes"])
def test_a_sheared_system_gets_as_large_a_region_as_the_unsheared_functions_give_it(name):
    problems = versions(ls.load(name).replace(goal="domain"))
    plain, sheared = (ls.certify(problems[key], workers=0).certificate for key in ("as written", "sheared"))
    assert sheared.share > 0.9 * carried(plain, problems["sheared"]).share


@pytest.mark.parametrize("name", ["reactor", "buck", "outages", "consensus", "reset_control", "flower", "epidemic"])
def test_nor_does_it_for_the_models_of_engineers(name):
    problems = versions(ls.load(EXAMPLES / f"engineering/{name}.yaml").replace(goal="domain"))
    plain, scaled, *sheared = (ls.certify(problem, workers=0).certificate for problem in problems.values())
    assert {proof.bound for proof in (plain, scaled, *sheared)} == {0}
    assert scaled.share == pytest.approx(plain.share, rel=0.1)
