import numpy as np
import pytest

from lyapswitch.reporting.tables import _filled
from lyapswitch.results.certification import COUNTEREXAMPLES

POINTS = np.random.default_rng(0).normal(size=(600, 3)) * 10.0 ** np.arange(-310, 290)[:, None]


@pytest.mark.parametrize("points", [[], POINTS, [(np.inf, -np.inf, 1)]], ids=["none", "finite", "infinite"])
def test_a_table_holds_its_rows_to_the_last_bit(points):
    rows = [{"round": np.int64(1), "mode": 'é\n"😀', "point": point, "confirmed": np.True_} for point in points]
    assert _filled(COUNTEREXAMPLES, rows).equals(COUNTEREXAMPLES.from_rows(rows), check_metadata=True)
