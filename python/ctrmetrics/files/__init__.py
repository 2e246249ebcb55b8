"""Reads named columns of Parquet, Arrow and delimited text files as Arrow tables.

A damaged file raises `FileError` with the file, the column and the line. No row is dropped.
"""

from ctrmetrics._extras import needs_extra

with needs_extra("files", "Reading files"):
    from ctrmetrics.files.cells import Column
    from ctrmetrics.files.join import Pair
    from ctrmetrics.files.locations import FileError, Place, Rows
    from ctrmetrics.files.source import Source

__all__ = ["Column", "FileError", "Pair", "Place", "Rows", "Source"]
