import polars as pl
import pytest

import ctrmetrics as cm

CALLS = {
    "y_true": lambda lazy: cm.auc(lazy, lazy),
    "y_prob": lambda lazy: cm.log_loss([0, 1], lazy),
    "sample_weight": lambda lazy: cm.auc([0, 1], [1, 2], sample_weight=lazy),
    "groups": lambda lazy: cm.gauc([0, 1], [1, 2], lazy),
    "queries": lambda lazy: cm.ndcg([0, 1], [1, 2], lazy),
    "y_score": lambda lazy: cm.evaluate([0, 1], lazy),
    "by": lambda lazy: cm.evaluate([0, 1], [1, 2], by=lazy),
}
KINDS = {
    "expression.*pl.map_groups": pl.col("p"),
    r"LazyFrame.*collect\(\)": pl.LazyFrame({"p": [0, 1]}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("argument", CALLS)
def test_the_error_shows_the_right_call(argument, kind):
    with pytest.raises(TypeError, match=f"{argument} is a Polars {kind}"):
        CALLS[argument](KINDS[kind])


@pytest.mark.parametrize("kind", KINDS)
def test_so_it_does_where_matrices_may_be_given(kind):
    with pytest.raises(TypeError, match=f"y_true is a Polars {kind}"):
        cm.ndcg(KINDS[kind], KINDS[kind])


def test_the_call_that_it_shows_works():
    with pytest.raises(TypeError) as error:
        cm.auc(pl.col("click"), pl.col("p"))
    call = eval(str(error.value).partition(", use ")[2], {"pl": pl, "auc": cm.auc})
    frame = pl.DataFrame({"click": [0, 1, 0, 1], "p": [1, 2, 4, 3], "day": [1, 1, 2, 2]})
    assert frame.select(call).item() == 0.5
    assert frame.group_by("day").agg(call).sort("day").rows() == [(1, 1.0), (2, 0.0)]
