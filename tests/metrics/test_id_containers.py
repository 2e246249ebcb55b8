"""Ids in the containers that have a quick path give the groups of the plain ids."""

import numpy as np
import pytest

import ctrmetrics as cm

LABELS, SCORES = [1, 0, 1, 0, 0, 1], [0.9, 0.1, 0.2, 0.8, 0.5, 0.5]


def assert_groups(ids, names):
    """The three pairs of rows have the last, the first and the middle of the sorted ``names``."""
    groups = cm.auc_by_group(LABELS, SCORES, ids)
    assert groups.groups.tolist() == names
    assert groups.auc.tolist() == [0, 0.5, 1]


def test_polars_categorical_ids():
    pl = pytest.importorskip("polars")
    ids = pl.Series(["unused", "z", "z", "a", "a", "m", "m"], dtype=pl.Categorical)[1:]
    assert_groups(ids, ["a", "m", "z"])
    assert_groups(pl.concat([ids[:3], ids[3:]], rechunk=False), ["a", "m", "z"])
    with pytest.raises(cm.InputError, match=r"groups\[5\]"):
        cm.gauc(LABELS, SCORES, pl.Series([*"zzaam", None], dtype=pl.Categorical))


@pytest.mark.skipif(np.__version__ < "2", reason="StringDType came with numpy 2")
def test_variable_width_string_ids():
    assert_groups(np.array(["é", "é", "a", "a", "a\0", "a\0"], "T"), ["a", "a\0", "é"])


@pytest.mark.parametrize("largest", [2**63 - 1, 2**63, 2**70])
def test_python_integer_ids(largest):
    ids = np.array([largest, largest, -1, -1, largest - 1, largest - 1], object)
    assert_groups(ids, [-1, largest - 1, largest])


@pytest.mark.skipif(np.__version__ < "2", reason="StringDType came with numpy 2")
def test_many_variable_width_string_ids():
    pytest.importorskip("pyarrow")
    copies = 100_000
    ids = np.tile(np.array(["é", "é", "a", "a", "a\0", "a\0"], "T"), copies)
    groups = cm.auc_by_group(np.tile(LABELS, copies), np.tile(SCORES, copies), ids)
    assert groups.groups.tolist() == ["a", "a\0", "é"]
    assert groups.auc.tolist() == [0, 0.5, 1]
