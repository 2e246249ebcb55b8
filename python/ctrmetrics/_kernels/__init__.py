"""The choice between the two implementations of the kernels: Rust, and the numpy reference."""

import operator
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType

_MODULES = {"rust": "ctrmetrics._core", "numpy": "ctrmetrics._kernels.reference"}
# Far above any machine's cores, and low enough that a typing slip does not exhaust its threads.
_MAX_THREADS = 4096


def _load(name: str, setting: str) -> ModuleType:
    if name not in _MODULES:
        raise ValueError(f"{setting} must be 'rust' or 'numpy', not {name!r}")
    return import_module(_MODULES[name])


def _default() -> ModuleType:
    if name := os.environ.get("CTRMETRICS_BACKEND"):
        return _load(name, "CTRMETRICS_BACKEND")
    try:
        return import_module(_MODULES["rust"])
    except ImportError as error:
        warnings.warn(
            f"ctrmetrics runs on its slower numpy backend: the extension did not load ({error})",
            RuntimeWarning,
            stacklevel=2,
        )
        return import_module(_MODULES["numpy"])


_active = ContextVar("ctrmetrics_kernels", default=_default())  # noqa: B039
active = _active.get


def backend() -> str:
    """Name the kernels in use: ``"rust"`` or ``"numpy"``."""
    return "rust" if active().__name__ == _MODULES["rust"] else "numpy"


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run this thread's calls on the ``"rust"`` or ``"numpy"`` kernels.

    Examples
    --------
    >>> with use_backend("numpy"):
    ...     backend()
    'numpy'
    """
    token = _active.set(_load(name, "the backend"))
    try:
        yield
    finally:
        _active.reset(token)


def get_num_threads() -> int:
    """The number of threads that a large call uses. The numpy backend always uses one."""
    return int(active().get_num_threads()) if backend() == "rust" else 1


def set_num_threads(n: int) -> None:
    """Use ``n`` threads from now on, in the whole process. Results do not depend on it."""
    if not 1 <= operator.index(n) <= _MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {_MAX_THREADS}, not {n}")
    with suppress(ImportError):  # without the extension there are no threads to set
        import_module(_MODULES["rust"]).set_num_threads(n)


if _threads := os.environ.get("CTRMETRICS_NUM_THREADS"):
    try:
        set_num_threads(int(_threads))
    except ValueError:
        raise ValueError(
            f"CTRMETRICS_NUM_THREADS must be from 1 to {_MAX_THREADS}, not {_threads!r}"
        ) from None
