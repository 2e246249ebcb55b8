"""One line that names the extra to install, in place of a missing module's traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports that only ``extra`` brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{feature} needs {error.name}: install the '{extra}' extra, ctrmetrics[{extra}]"
        ) from None
