"""The ``ctrmetrics`` command. Heavy modules are imported only by the subcommand that runs."""

import os
import sys
from collections.abc import Sequence

from ctrmetrics._extras import needs_extra
from ctrmetrics._text import printable
from ctrmetrics.cli.status import BAD_INPUT, INTERRUPTED


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Bad input is one line on standard error."""
    # Python leaves None for a stream that the caller closed, as a daemon may.
    for stream in ("stdin", "stdout", "stderr"):
        if getattr(sys, stream) is None:
            setattr(sys, stream, open(os.devnull, "r+"))  # noqa: SIM115
    try:
        with needs_extra("cli", "The ctrmetrics command"):
            from ctrmetrics.cli.group import run
        return run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError:
        problem = "out of memory; ctrmetrics eval --streaming needs little"
    except (ValueError, OSError, ImportError) as error:
        problem = str(error)
    print(f"Error: {printable(problem)}", file=sys.stderr)
    return BAD_INPUT
