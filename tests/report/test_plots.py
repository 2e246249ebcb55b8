"""The plots, checked by what they draw."""

import numpy as np
import pytest
from handmade import AWKWARD_NAMES, metrics
from matplotlib import pyplot
from matplotlib.figure import Figure

from ctrmetrics import average_precision, calibration_curve, plot, pr_curve, roc_curve
from ctrmetrics.report import Report
from ctrmetrics.results import Curves

PLOTS = [
    (plot.roc, roc_curve),
    (plot.pr, pr_curve),
    (plot.calibration, calibration_curve),
    (plot.scores, roc_curve),
]
Y, P = [0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def clicks(shift, rows=200_000):
    rng = np.random.default_rng(0)
    p = 1 / (1 + np.exp(shift - rng.normal(size=rows)))
    return rng.random(rows) < p, p


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def histogram(line):
    x, y = line.get_data()
    return x[::2], y[1:-1:2]


@pytest.mark.parametrize(("draw", "curve"), PLOTS)
def test_a_plot_has_labels_and_a_legend(draw, curve, ax):
    assert draw({"old": curve(Y, P), "new": curve(Y, P)}, ax=ax) is ax
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert {"old", "new"} <= {text.split(":")[0] for text in legend(ax)}


@pytest.mark.parametrize(("draw", "curve"), PLOTS)
def test_a_second_call_adds_to_the_first(draw, curve, ax):
    draw({"old": curve(Y, P)}, ax=ax)
    draw({"new": curve(Y, P[::-1])}, ax=ax)
    colours = {line.get_label()[:3]: line.get_color() for line in ax.lines}
    assert colours["old"] != colours["new"]
    assert len(legend(ax)) == len(set(legend(ax)))


def test_without_axes_there_is_a_new_figure():
    pyplot.switch_backend("agg")
    assert plot.roc(roc_curve(Y, P)).figure is not plot.roc(roc_curve(Y, P)).figure
    pyplot.close("all")


def test_a_model_has_one_colour_in_every_plot():
    ranked = Curves(roc_curve(Y, P), None, None)
    full = Curves(roc_curve(Y, P), None, calibration_curve(Y, P))
    report = Report({"a": metrics(), "b": metrics()}, curves={"a": ranked, "b": full})
    left, right = Figure().subplots(1, 2)
    in_roc = plot.roc(report, ax=left).lines[1]
    in_calibration = plot.calibration(report, ax=right).lines[0]
    assert in_roc.get_label() == in_calibration.get_label() == "b"
    assert in_roc.get_color() == in_calibration.get_color()


def test_the_area_under_the_steps_is_the_average_precision(ax):
    y, p = clicks(1.8, 500)
    line = plot.pr(pr_curve(y, p.round(1)), ax=ax).lines[0]
    x, height = line.get_path().vertices.T
    assert np.diff(x) @ height[1:] == pytest.approx(average_precision(y, p.round(1)))
    assert ax.lines[1].get_ydata()[0] == pytest.approx(y.mean())


def test_rare_clicks_fill_the_axes():
    y, p = clicks(7.4)
    y[p.argmax()] = True
    left, right = Figure().subplots(1, 2)
    assert plot.pr(pr_curve(y, p), ax=left).get_ylim()[1] < 0.1
    assert plot.calibration(calibration_curve(y, p), ax=right).get_xlim()[1] < 0.01


@pytest.mark.parametrize(
    ("change", "max_points", "tolerance"),
    [
        (lambda p: p, None, 1e-3),
        (lambda p: p, 500, 4e-3),
        (lambda p: np.log(p / (1 - p)), 500, 4e-3),
        (lambda p: np.where(np.arange(p.size) % 3, p, 0.1), 500, 4e-3),
        (lambda p: np.select([p > 0.6, p < 0.02], [np.inf, -np.inf], p), 500, 4e-3),
        (lambda p: np.where(p > 0.2, 7, 3), None, 1e-12),
    ],
    ids=["whole", "thinned", "logits", "spike", "infinities", "two integers"],
)
def test_the_histograms_are_those_of_the_scores(change, max_points, tolerance, ax):
    y, p = clicks(1.8)
    scores = change(p)
    plot.scores(roc_curve(y, scores, max_points=max_points), ax=ax)
    for line, rows in zip(ax.lines, (scores[y], scores[~y]), strict=True):
        edges, shares = histogram(line)
        counts, _ = np.histogram(rows.clip(edges[0], edges[-1]), edges)
        np.testing.assert_allclose(shares, counts / rows.size, atol=tolerance)


@pytest.mark.parametrize(
    "scores",
    [
        [0.5] * 4,
        [0] * 4,
        [np.inf] * 4,
        [-np.inf, np.inf] * 2,
        [-1e308, 1e308, 0, 1],
        [1e-300, 1] * 2,
    ],
)
@pytest.mark.filterwarnings("error")
def test_extreme_scores_draw(scores, ax):
    plot.scores(roc_curve(Y, scores), ax=ax).figure.draw_without_rendering()
    assert [histogram(line)[1].sum() for line in ax.lines] == pytest.approx([1, 1])


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently does not support")
def test_names_stay_text(ax):
    plot.roc(dict.fromkeys(AWKWARD_NAMES, roc_curve(Y, P)), ax=ax).figure.draw_without_rendering()
    assert len(legend(ax)) == len(AWKWARD_NAMES) + 1
    assert {r"\$x\$", " _hidden"} <= set(legend(ax))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (lambda: pr_curve(Y, P), TypeError, "found a PrCurve"),
        (lambda: {"a": Y}, TypeError, "found a list"),
        (dict, ValueError, "no curves"),
        (lambda: Report({"a": metrics()}), ValueError, "holds no RocCurve"),
    ],
)
def test_the_wrong_thing_to_plot_is_refused(source, error, message, ax):
    with pytest.raises(error, match=message):
        plot.roc(source(), ax=ax)
