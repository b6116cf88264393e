import numpy as np
import pytest

from lyapswitch.results.certification import COUNTEREXAMPLES

POINTS = np.random.default_rng(0).normal(size=(600, 3)) * 10.0 ** np.arange(-310, 290)[:, None]


@pytest.mark.parametrize("points", [[], POINTS, [(np.inf, -np.inf, 1)]], ids=["none", "finite", "infinite"])
def test_a_table_holds_its_rows_to_the_last_bit(points):
    rows = [{"round": np.int64(1), "mode": 'é\n"😀', "point": point, "confirmed": np.True_} for point in points]
    table = COUNTEREXAMPLES.from_rows(rows)
    assert table.schema.equals(COUNTEREXAMPLES.schema, check_metadata=True)
    assert table.select(["round", "mode", "point", "confirmed"]).to_pylist() == [
        row | {"point": list(row["point"])} for row in rows
    ]
