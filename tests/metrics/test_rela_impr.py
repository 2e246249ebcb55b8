"""RelaImpr: its formula, and where it stops meaning anything."""

import numpy as np
import pandas as pd
import pytest

import ctrmetrics as cm


def test_gain_is_relative_to_the_bases_gain_over_chance():
    assert cm.rela_impr(0.875, 0.75) == 50
    assert cm.rela_impr(0.5, 0.75) == -100
    assert type(cm.rela_impr(np.float32(0.75), 0.75)) is float


def test_broadcasts():
    assert cm.rela_impr([[0.75], [1]], [0.625, 0.75]).tolist() == [[100, 0], [300, 100]]


@pytest.mark.parametrize("base", [0.5, 0.4, [0.7, 0.5]])
def test_base_no_better_than_chance_is_undefined(base):
    with pytest.raises(cm.UndefinedMetricError, match="no better than chance"):
        cm.rela_impr(0.7, base)


def test_stand_in_replaces_only_the_undefined():
    assert cm.rela_impr(0.875, [0.75, 0.5], if_undefined=-1).tolist() == [50, -1]


def test_base_near_chance_warns():
    with pytest.warns(cm.UnstableMetricWarning):
        assert cm.rela_impr(0.51, 0.505) == pytest.approx(100)


@pytest.mark.parametrize("bad", [1.01, -0.1, 75, np.nan, None, np.ma.masked])
def test_an_auc_lies_between_zero_and_one(bad):
    with pytest.raises(ValueError, match="auc_model must lie in"):
        cm.rela_impr(bad, 0.7)
    with pytest.raises(ValueError, match="auc_base must lie in"):
        cm.rela_impr(0.7, bad)


def test_series_in_another_order_are_ambiguous():
    aucs = pd.Series({"app": 0.7, "web": 0.8})
    with pytest.raises(ValueError, match="another order"):
        cm.rela_impr(aucs, aucs[::-1])
