"""The metrics of the table as a torchmetrics ``Metric``, for Lightning and for plain loops."""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torchmetrics import Metric
from torchmetrics.utilities import rank_zero_warn
from torchmetrics.utilities.distributed import gather_all_tensors

from ctrmetrics._engine.request import GROUPS, LABELS, QUERIES, WEIGHTS
from ctrmetrics._inputs import as_flag
from ctrmetrics._metrics.grouped import Weighting, check_weighting
from ctrmetrics._metrics.table import find_metric
from ctrmetrics.integrations._epoch import MetricValues, Settings
from ctrmetrics.integrations._tasks import ARGUMENTS, Tasks
from ctrmetrics.integrations._tensors import Buffer, as_ids, by_task
from ctrmetrics.integrations._values import SCORES

__all__ = ["CTRMetrics"]


class CTRMetrics(Metric):
    """Metrics of all the rows of an epoch, on all ranks.

    Parameters
    ----------
    metrics : str, or a sequence of str
        Such as ``"auc"``, ``"gauc"``, ``"log_loss"`` and ``"ndcg@10"``. For a sequence, `compute`
        gives a dictionary of tensors, and for a lone name without ``tasks`` one tensor.
    logits : bool
        ``preds`` are log odds.
    tasks : sequence of str, optional
        A name for each column of ``preds`` and ``target``. The keys are then like ``"click/auc"``.
    weighting : {"impressions", "clicks", "uniform"}
        What a group counts for, as in `ctrmetrics.gauc`.
    prefix : str
        Goes before each key, as in ``"val/"``.
    **options
        Those of ``torchmetrics.Metric``.

    Examples
    --------
    >>> metrics = CTRMetrics(["auc", "gauc"])
    >>> preds, target = torch.tensor([0.1, 0.2, 0.4, 0.3]), torch.tensor([0, 1, 0, 1])
    >>> metrics.update(preds, target, groups=torch.tensor([7, 7, 9, 9]))
    >>> {key: value.item() for key, value in metrics.compute().items()}
    {'auc': 0.5, 'gauc': 0.5}
    """

    is_differentiable = False
    full_state_update = False

    # No state is registered with add_state: these are not tensors, and MetricCollection would take
    # two metrics whose registered states look alike for one.
    def __init__(
        self,
        metrics: str | Sequence[str],
        *,
        logits: bool = False,
        tasks: Sequence[str] | None = None,
        weighting: Weighting = "impressions",
        prefix: str = "",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        check_weighting(weighting)
        listed = [metrics] if isinstance(metrics, str) else metrics
        if not (names := tuple(dict.fromkeys(find_metric(name).name for name in listed))):
            raise ValueError("metrics must name at least one metric")
        self._settings = Settings(names, as_flag(logits, "logits"), weighting)
        self._tasks = None if tasks is None else _task_names(tasks)
        self._id_keys = self._settings.id_keys
        self._needs_groups = any(each.needs == "groups" for each in self._settings.metrics)
        heads = [f"{prefix}{task}/" for task in self._tasks] if self._tasks else [prefix]
        self._keys = [head + name for head in heads for name in names]
        self._is_lone = isinstance(metrics, str) and tasks is None
        self._entries = torch.nn.ModuleList(_Entry(self, key) for key in self._keys)
        self.reset()

    def __setattr__(self, name: str, value: Any) -> None:
        # Each update sets these two, and Module's checks on them cost more than copying the batch.
        if name in ("_computed", "_update_count"):
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    @property
    def higher_is_better(self) -> bool | None:
        """``None`` unless all the metrics go one way."""
        better = {metric.better for metric in self._settings.metrics}
        return None if len(better) > 1 or None in better else "higher" in better

    def update(
        self, preds: Any, target: Any, groups: Any = None, queries: Any = None, weight: Any = None
    ) -> None:
        """Add a batch. Its values are checked later, when the buffer leaves the device.

        Parameters
        ----------
        preds, target : tensor
            The scores and the labels, with a column for each task.
        groups, queries : tensor, optional
            An integer id for each row, which means the same on every rank.
        weight : tensor, optional
            One value for each row, or a column for each task. 0 leaves the row out of that task.
        """
        batch, rows = self._batch(preds, target, groups, queries, weight)
        while not self._buffer.offer(batch, rows):
            self._flush()

    def forward(
        self, preds: Any, target: Any, groups: Any = None, queries: Any = None, weight: Any = None
    ) -> Any:
        """`update`, and give the values of this batch alone. It waits for the device.

        The arguments are those of `update`.
        """
        alone, buffer = Tasks(self._settings, self._tasks), Buffer()
        buffer.offer(*self._batch(preds, target, groups, queries, weight))
        alone.add(buffer.on_host())
        self.update(preds, target, groups, queries, weight)
        if self.dist_sync_on_step and self.distributed_available_fn():
            alone = self._gathered(alone, self.dist_sync_fn, None)
        self._forward_cache = self._as_tensors(alone.values())
        return self._forward_cache

    def compute(self) -> Any:
        """The values since the last `reset`. Undefined ones are NaN, and share one warning."""
        self._flush()
        values = (self._of_all_ranks or self._state).values()
        by_key = zip(self._keys, values, strict=True)
        if reasons := [
            f"{key} is NaN ({why})" for key, why in by_key if isinstance(why, Exception)
        ]:
            rank_zero_warn("; ".join(reasons), UserWarning)
        return self._as_tensors(values)

    def items(self) -> Iterator[tuple[str, Metric]]:
        """Each key with a ``Metric`` of one value, which is what Lightning's ``log_dict`` reads."""
        return zip(self._keys, self._entries, strict=True)

    def reset(self) -> None:
        """Forget every row."""
        super().reset()
        self._buffer, self._state = Buffer(), Tasks(self._settings, self._tasks)
        self._of_all_ranks: Tasks | None = None

    def merge_state(self, incoming_state: "CTRMetrics") -> None:
        """Add the rows of another ``CTRMetrics``.

        Parameters
        ----------
        incoming_state : CTRMetrics
            One with the same settings.
        """
        if not isinstance(incoming_state, CTRMetrics):
            raise TypeError(f"cannot merge {type(incoming_state).__name__} into CTRMetrics")
        incoming_state._flush()
        self._state.merge(incoming_state._state)
        self._computed = None
        self._update_count += incoming_state._update_count

    def sync(
        self,
        dist_sync_fn: Callable[..., Any] | None = None,
        process_group: Any = None,
        should_sync: bool = True,
        distributed_available: Callable[[], bool] | None = None,
    ) -> None:
        """Gather the states of all ranks, as `compute` does by itself.

        Parameters
        ----------
        dist_sync_fn : callable, optional
            Gathers a tensor from every rank, in place of torchmetrics' own function.
        process_group : ProcessGroup, optional
            The ranks to gather from. By default, those that the metric was made with.
        should_sync : bool
            If false, nothing is gathered.
        distributed_available : callable, optional
            Says whether there are ranks to gather from.
        """
        super().sync(dist_sync_fn, process_group, should_sync, distributed_available)
        if should_sync and self._is_synced:
            try:
                self._flush()
                self._of_all_ranks = self._gathered(self._state, dist_sync_fn, process_group)
            except BaseException:
                self.unsync()
                raise

    def unsync(self, should_unsync: bool = True) -> None:
        """Go back to this rank's own rows.

        Parameters
        ----------
        should_unsync : bool
            If false, nothing changes.
        """
        super().unsync(should_unsync)
        if should_unsync:
            self._of_all_ranks = None

    def _batch(
        self, preds: Any, target: Any, groups: Any, queries: Any, weight: Any
    ) -> tuple[dict[str, Any], int]:
        tasks = len(self._tasks) if self._tasks else 1
        batch = {SCORES: by_task(preds, "preds", tasks), LABELS: by_task(target, "target", tasks)}
        if weight is not None:
            batch[WEIGHTS] = by_task(weight, "weight", tasks, may_be_shared=True)
        if self._id_keys:
            given = {GROUPS: groups, QUERIES: queries}
            ids = {key: as_ids(given[key], key) for key in self._id_keys if given[key] is not None}
            if not ids or (self._needs_groups and groups is None):
                wanted = GROUPS if self._needs_groups else QUERIES
                raise ValueError(f"these metrics need {wanted}= with an id for each row")
            batch |= ids
        rows = batch[SCORES].shape[0]
        for key, column in batch.items():
            if column.shape[0] != rows:
                raise ValueError(
                    f"preds has {rows:,} rows, but {ARGUMENTS[key]} has {len(column):,}"
                )
        return batch, rows

    def _flush(self) -> None:
        """A bad batch stays in the buffer, so no later value can silently lack its rows."""
        if self._buffer:
            self._state.add(self._buffer.on_host())
            self._buffer = Buffer()

    def _gathered(self, own: Tasks, gather: Callable[..., Any] | None, group: Any) -> Tasks:
        sent = torch.frombuffer(bytearray(pickle.dumps(own)), dtype=torch.uint8).to(self.device)
        total = Tasks(self._settings, self._tasks)
        for received in (gather or gather_all_tensors)(sent, group=group or self.process_group):
            total.merge(pickle.loads(received.cpu().numpy()))
        return total

    def _as_tensors(self, values: MetricValues) -> Any:
        numbers = [math.nan if isinstance(value, Exception) else value for value in values]
        dtype = torch.float32 if self.device.type == "mps" else torch.float64  # which Apple's lacks
        tensors = torch.tensor(numbers, dtype=dtype, device=self.device).unbind()
        return tensors[0] if self._is_lone else dict(zip(self._keys, tensors, strict=True))


class _Entry(Metric):
    """One value of a `CTRMetrics`. Lightning logs a metric only if it gives a single tensor."""

    def __init__(self, whole: CTRMetrics, key: str) -> None:
        super().__init__(sync_on_compute=False, compute_with_cache=False)
        # As a plain attribute, the whole would become a submodule of its own part.
        object.__setattr__(self, "_whole", whole)
        self._key = key

    @property
    def update_called(self) -> bool:
        """The whole warns if it was not."""
        return True

    @property
    def _forward_cache(self) -> Any:
        return self._pick(self._whole._forward_cache)

    @_forward_cache.setter
    def _forward_cache(self, _: object) -> None:
        """The base class clears a cache of its own, which this has no use for."""

    def update(self) -> None:
        raise TypeError("update the CTRMetrics itself, not one of its entries")

    def compute(self) -> Any:
        return self._pick(self._whole.compute())

    def reset(self) -> None:
        self._whole.reset()

    def _pick(self, values: Any) -> Any:
        return values[self._key] if isinstance(values, dict) else values


def _task_names(tasks: Any) -> tuple[str, ...]:
    names = () if isinstance(tasks, str | int) else tuple(tasks)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"tasks must be a list of names, such as ['click', 'buy'], not {tasks!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"two tasks have the same name: {names}")
    return names
