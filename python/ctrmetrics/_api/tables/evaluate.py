"""`evaluate_table`: the report on one task of a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from ctrmetrics._api.keywords import takes_column_names
from ctrmetrics._api.tables.reading import evaluate_source
from ctrmetrics._engine.request.table import By, Name, Scores
from ctrmetrics._inputs.selection import MissingLabel
from ctrmetrics._metrics.grouped import Weighting
from ctrmetrics._options import SOURCE_KEYWORDS
from ctrmetrics.report import Report


@takes_column_names
def evaluate_table(
    source: Any,
    *,
    label: Name,
    scores: Scores = (),
    group: Name | None = None,
    query: Name | None = None,
    cluster: Name | None = None,
    by: By = (),
    search: Name | Sequence[Name] | None = (),
    time: Name | None = None,
    every: str | None = None,
    time_zone: str | None = None,
    time_format: str | None = None,
    weight: Name | None = None,
    count: Name | None = None,
    impressions: Name | None = None,
    where: Name | Sequence[Name] | None = None,
    missing_label: MissingLabel = "error",
    streaming: bool = False,
    baseline: Name | None = None,
    runs: Mapping[str, Sequence[Name]] | None = None,
    reference: Mapping[Name, Any] | None = None,
    metrics: str | Sequence[str] | None = None,
    require: str | Sequence[str] = (),
    intervals: bool = True,
    weighting: Weighting = "impressions",
    gain: Literal["linear", "exponential"] = "linear",
    if_no_click: float | None = None,
    level: float = 0.95,
    logits: bool | Mapping[str, bool] = False,
    keep_rate: float | Mapping[str, float | None] | None = None,
    progress: Callable[[int], object] | None = None,
) -> Report:
    """Evaluate and compare models on the named columns of a table. No other column is read.

    Parameters
    ----------
    source : table
        A path, URI or glob pattern, or a list of them. A pandas or Polars frame, a lazy Polars
        frame, or a DuckDB relation. A pyarrow dataset or scanner, a Delta table, or an Iceberg
        table or scan. Any object with ``__arrow_c_stream__``, or a mapping of name to column. An
        object of `ctrmetrics.files`, which has the options for reading and joining files.
    label : str
        The column of clicks: booleans, 0/1, -1/+1, or words such as yes/no. It can also be a
        comparison that defines the positive class, such as ``"rating>=4"``. It can hold any
        numbers, such as watch times or grades, if all the ``metrics`` accept a numeric label. If
        the labels and the scores are lists, each row is a query.
    scores : str, a list of str, or a mapping of model name to column
        The column of each model's predictions. Without a mapping, a model has its column's name.
    group : str, optional
        The column of user ids. It adds GAUC, and confidence intervals are then clustered by user.
    query : str, optional
        The column that identifies each ranked list, for top-k metrics. The default is the group.
    cluster : str, optional
        A second column to cluster the confidence intervals by, such as the day or the ad.
    by : str, or a list of str and of tuples of str
        Columns to slice on. The columns in a tuple are crossed, and the slicing has a name such as
        ``"country+device"``.
    search : str, or a list of str
        Columns in which to search for slices that got worse. This needs the rows in memory.
    time : str, optional
        A column of timestamps, dates, ISO 8601 text or epochs. The report gets a slice per period.
    every : str, optional
        The length of a period, such as ``"15m"``, ``"1h"``, ``"1w"`` or ``"1mo"``. The default is
        ``"1d"``.
    time_zone : str, optional
        A zone such as ``"Asia/Shanghai"``. Epochs and times that have a zone are converted to it.
        Dates and times without a zone stay as written. By default, epochs are in UTC.
    time_format : str, optional
        The ``strptime`` format of the ``time`` column, such as ``"%y%m%d%H"``.
    weight : str, optional
        The column of sampling weights. A weight of 2 is not the same as two rows.
    count : str, optional
        The column that says how many identical impressions each row stands for.
    impressions : str, optional
        For aggregated logs, the column of impressions. ``label`` is then the number of clicks.
    where : str, or a list of str, optional
        Evaluate only the rows that match. An entry is a true/false column, or a comparison such as
        ``"split=test"`` with ``=``, ``!=``, ``<``, ``<=``, ``>`` or ``>=``. A row must match every
        entry, and a missing cell matches nothing. The cells of the other rows may be empty.
    missing_label : {"error", "drop", "negative"}
        What to do with a row that has no label. The report says how many such rows there were.
    streaming : bool
        Use a fixed amount of memory. The rows go to a temporary file, unless ``intervals`` is
        ``False``.
    baseline : str, optional
        The model that the other models are compared with. The default is the first model. It can
        be a column that is not listed in ``scores``.
    runs : mapping of str to a list of str, optional
        For a model that was trained with several seeds, the column of each training run. The
        report shows one model, and its confidence intervals include the variance between runs.
    reference : mapping of column to value, optional
        A slice that the column's other slices are compared with, such as ``{"arm": "control"}``.
        The column is added to ``by``, unless it is already in ``by`` or is the ``time`` column.
    metrics : str, or a list of str, optional
        Compute and test only these metrics, such as ``"auc"`` and ``"ndcg@10"``.
    require : str, or a list of str
        Conditions such as ``"auc:not-worse"``. A failed condition sets ``report.passed`` to false.
    intervals : bool
        ``False`` computes the values only, with no confidence intervals and no tests.
    weighting : {"impressions", "clicks", "uniform"}
        The weight of each group in GAUC.
    gain : {"linear", "exponential"}
        NDCG's gain for a grade ``y``: ``y`` itself, or ``2**y - 1``.
    if_no_click : float, optional
        The value, from 0 to 1, that a query without a positive label has in top-k metrics. By
        default, such queries are left out.
    level : float
        The confidence level of the intervals and the tests.
    logits : bool, or a mapping of model name to bool
        Whether the scores are log odds.
    keep_rate : float, or a mapping of model name to float, optional
        The share of negatives that negative downsampling kept in training. The predicted
        probabilities are corrected for it.
    progress : callable, optional
        For files: called with the number of bytes that were read since the previous call.

    Returns
    -------
    Report
        The same report as `evaluate` gives for arrays.

    See Also
    --------
    evaluate : The same report, from arrays.
    evaluate_tasks : A report for each of several labels, from one read of the table.
    ctrmetrics.spark.evaluate : The same report, from a Spark DataFrame.

    Examples
    --------
    >>> log = {"click": [1, 0, 1, 0], "p": [0.9, 0.2, 0.4, 0.5], "site": ["a", "a", "b", "b"]}
    >>> report = evaluate_table(log, label="click", scores="p", by="site")
    >>> report["p"].auc, report.slices["site"]["b"]["p"].auc
    (0.75, 0.0)

    A comparison can define the label, or select the rows:

    >>> log = {"stars": [5, 2, 4, 1], "p": [0.9, 0.5, 0.4, 0.1], "site": ["a", "a", "a", "b"]}
    >>> evaluate_table(log, label="stars>=4", scores="p", where="site=a")["p"].auc
    0.5
    """
    arguments = dict(locals())
    keywords = {name: value for name, value in arguments.items() if name not in SOURCE_KEYWORDS}
    return evaluate_source(source, {None: keywords}, streaming, progress)[None]
