"""Holds batches on their own device, and brings many to the host at once."""

from typing import Any

import numpy as np
import torch

from ctrmetrics._inputs.containers import to_numpy
from ctrmetrics._kernels import Array

# The device is waited for once in so many rows. Each takes about 12 bytes a task, and 8 for an id.
_MAX_ROWS = 1 << 20
# On the host there is nothing to wait for, and a buffer that stays in cache is quicker.
_MAX_HOST_ROWS = 1 << 18
# Each tensor takes about 500 bytes however small it is, so small batches are moved sooner.
_MAX_BATCHES = 1024

_ID_TYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def by_task(values: Any, argument: str, tasks: int, *, may_be_shared: bool = False) -> Any:
    """A copy with one value a row, or a column for each of several tasks. No value is read."""
    values = _copy(values)
    if values.ndim == 1 and (tasks == 1 or may_be_shared):
        return values
    if values.ndim == 0 and tasks == 1:
        return values.reshape(1)
    if values.shape[1:] == (1,) and (tasks == 1 or may_be_shared):
        return values[:, 0]
    if values.shape[1:] == (tasks,):
        return values
    wanted = "one value a row" if tasks == 1 else f"a column for each of {tasks} tasks"
    raise ValueError(f"{argument} must have {wanted}, but has shape {tuple(values.shape)}")


def as_ids(values: Any, argument: str) -> Any:
    try:
        ids = by_task(values, argument, 1)
    except TypeError:
        ids = None
    if ids is None or ids.dtype not in _ID_TYPES:
        raise TypeError(f"{argument} must be a tensor of integers that mean the same on every rank")
    return ids.long()


def _copy(values: Any) -> Any:
    """A loader or a CUDA graph may write the next batch over this one."""
    if isinstance(values, torch.Tensor):
        return (values.detach() if values.requires_grad else values).clone()
    return torch.tensor(np.asarray(values))


class Buffer:
    """Batches that have the same columns, in the same layout and on the same devices."""

    def __init__(self) -> None:
        self._batches: list[dict[str, Any]] = []
        self._layout: object = None
        self._room = 0

    def __bool__(self) -> bool:
        return bool(self._batches)

    def offer(self, batch: dict[str, Any], rows: int) -> bool:
        """Take a batch, unless the buffer is full or holds batches of another kind."""
        layout = [(key, each.ndim, each.dtype, each.device) for key, each in batch.items()]
        if not self._batches:
            is_on_host = all(each.is_cpu for each in batch.values())
            self._layout, self._room = layout, _MAX_HOST_ROWS if is_on_host else _MAX_ROWS
        elif self._room <= 0 or len(self._batches) >= _MAX_BATCHES or layout != self._layout:
            return False
        self._batches.append(batch)
        self._room -= rows
        return True

    def on_host(self) -> dict[str, Array]:
        """This waits for the device."""
        return {
            key: to_numpy(torch.cat([batch[key] for batch in self._batches]), key)
            for key in self._batches[0]
        }
