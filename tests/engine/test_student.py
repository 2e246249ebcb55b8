"""Student's t against SciPy."""

import numpy as np
import pytest
from scipy import stats

from ctrmetrics._stats.student import NORMAL_DF, critical_value, two_sided_p


@pytest.mark.parametrize("count", [20, 2000], ids=["one block", "several blocks"])
@pytest.mark.parametrize("level", [0.5, 0.95, 1 - 1e-7])
def test_critical_values_and_their_p_values(level, count):
    df = np.random.default_rng(0).choice(np.geomspace(1, 1e7, count), 2 * count)
    expected = stats.t.isf((1 - level) / 2, df)
    assert critical_value(level, df) == pytest.approx(expected, rel=1e-8)
    assert two_sided_p(expected, df) == pytest.approx(1 - level, rel=1e-8)


def test_normal_and_student_p_values_in_one_array():
    t = np.array([0, -0.3, 2, 30, np.inf, np.nan]).repeat(2)
    df = np.tile([NORMAL_DF, 4], len(t) // 2)
    expected = 2 * np.where(df == 4, stats.t.sf(abs(t), 4), stats.norm.sf(abs(t)))
    np.testing.assert_allclose(two_sided_p(t, df), expected, rtol=1e-7)
