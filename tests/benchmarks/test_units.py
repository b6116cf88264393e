import pytest
from benchmarks.units import versions

import lyapswitch as ls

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
