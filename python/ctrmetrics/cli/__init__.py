"""The ``ctrmetrics`` command. Heavy modules are imported only by the subcommand that runs."""

import os
import sys
from collections.abc import Sequence

from ctrmetrics._extras import needs_extra
from ctrmetrics._text import printable
from ctrmetrics._uris import without_credentials
from ctrmetrics.cli.status import BAD_INPUT, INTERRUPTED, UNFORESEEN


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Bad input is one line on standard error."""
    # Python leaves None for a stream that the caller closed, as a daemon may.
    for stream in ("stdin", "stdout", "stderr"):
        if getattr(sys, stream) is None:
            setattr(sys, stream, open(os.devnull, "r+"))  # noqa: SIM115
    try:
        with needs_extra("cli", "The ctrmetrics command"):
            from ctrmetrics.cli.group import run_command
        return run_command(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError:
        problem = "out of memory; ctrmetrics eval --streaming needs little"
    except (ValueError, OSError, ImportError) as error:
        problem = str(error)
    except SystemExit:
        raise
    except BaseException:  # A panic in Rust is no Exception.
        import traceback

        _say(*traceback.format_exc().splitlines())
        _say("Error: ctrmetrics did not foresee this. Please report it, with the lines above.")
        return UNFORESEEN
    _say(f"Error: {problem}")
    return BAD_INPUT


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(without_credentials(line)), file=sys.stderr)
