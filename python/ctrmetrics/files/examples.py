"""Reads the labels of libsvm, libffm and Vowpal Wabbit examples, each of which starts its line."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow as pa

from ctrmetrics.files.arrays import from_numpy, from_offsets, to_numpy
from ctrmetrics.files.cells import convert, tidy
from ctrmetrics.files.lines import (
    SAMPLE_ROWS,
    LineFile,
    Parsed,
    Parser,
    convert_each,
    line_ends,
    line_numbers,
)
from ctrmetrics.files.names import named
from ctrmetrics.files.reader import Selection, TextOptions

_NAME = "label"

# A line may be megabytes long, so no pattern here can match the same bytes in two ways.
_NUMBER = rb"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_FILLED_LINE = re.compile(rb"\S[^\r\n]*")

# index:value, or field:index:value, or qid:7; then perhaps a comment.
_LIBSVM = re.compile(rb"%b([ \t]+(qid|[0-9]+(:[0-9]+)?):[^\s:#]+)*\s*(#.*)?" % _NUMBER)

# An importance and a tag may stand between the label and the first bar.
_WABBIT = re.compile(rb"%b[ \t][^|,;]*\|.*" % _NUMBER)
# What a table with bars between its cells never has, and what it nearly always has.
_NAMESPACE_OR_VALUE = re.compile(
    rb"[ \t]\|\w|^[^|]*[ \t][^\s|]+\||^[^|]*\|.*\b[0-9]*[A-Za-z_]\w*:%b" % _NUMBER
)
_BARE_NUMBER = re.compile(rb"\|\s*%b\s*(\||$)" % _NUMBER)


def holds_examples(start: bytes, options: TextOptions) -> bool:
    """Whether these first lines are examples, rather than a table."""
    filled = (found[0] for found in _FILLED_LINE.finditer(start))
    lines = list(islice((line for line in filled if not line.startswith(b"#")), SAMPLE_ROWS))
    if not lines:
        return False
    if all(map(_LIBSVM.fullmatch, lines)):
        return any(b":" in line.partition(b"#")[0] for line in lines)
    if not all(map(_WABBIT.fullmatch, lines)) or all(map(_BARE_NUMBER.search, lines)):
        return False
    is_ragged = len({line.count(b"|") for line in lines}) > 1
    is_asked_for = bool(named(_NAME, list(options.expect)))
    return is_ragged or is_asked_for or any(map(_NAMESPACE_OR_VALUE.search, lines))


class ExampleFile(LineFile):
    """One file of examples, whose only column is ``label``."""

    names = (_NAME,)
    advice = "; it reads as libsvm or Vowpal Wabbit examples, unless --delimiter says otherwise"

    @property
    def types(self) -> Sequence[pa.DataType]:
        return [pa.float64()]

    def _parser(self, selection: Selection) -> Parser:
        import pyarrow.compute as pc

        def parse(block: bytes) -> Parsed:
            starts = np.flatnonzero(line_ends(block)[:-1]) + 1
            every_line = from_offsets(np.r_[0, starts, len(block)].astype(np.int32), block)
            # A blank line or a comment does not match, and is null. RE2's \s leaves out \v.
            found = pc.extract_regex(every_line, r"^[\s\v]*(?P<label>[^\s\v#][^\s\v|#]*)")
            numbers = np.flatnonzero(to_numpy(found.is_valid().cast(pa.uint8()), np.uint8))
            labels = found.flatten()[0].take(from_numpy(numbers))
            lines = line_numbers(numbers)
            arrays = convert_each(
                selection, lines, lambda _, each: convert(tidy(labels), each.column)
            )
            return Parsed(arrays, lines, len(every_line))

        return parse
