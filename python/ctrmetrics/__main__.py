"""Runs the command as ``python -m ctrmetrics``."""

import sys

from ctrmetrics.cli import main

if __name__ == "__main__":
    sys.exit(main())
