"""JSON Lines, on both backends, against Python's own `json`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctrmetrics import _kernels
from ctrmetrics.files import Column, FileError, Source


@pytest.fixture
def read(backend, tmp_path):
    def read(text, kind, optional=False):
        (tmp_path / "t").write_bytes(text.encode())
        rows = Source(tmp_path / "t", expect=["a"]).read({"a": Column("a", kind, optional)})
        return rows.table["a"].to_pylist()

    return read


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ('\ufeff{"a": 1, "b": NaN}\r\n\r\n  {"b": [{}], "a": "0.5"}', "number", [1, 0.5]),
        ('{"a": -Infinity}\n{"a": 1e-3}\n', "number", [float("-inf"), 0.001]),
        ('{"a": true}\n{"a": 0}\n{"a": 1.0}\n', "label", [1, 0, 1]),
        (f'{{"a": {2**64 - 1}}}\n{{"a": 7.0}}\n', "id", [2**64 - 1, 7]),
        ('{"a": 7}\n{"a": "007"}\n{"a": "NA"}\n', "id", ["7", "007", "NA"]),
        ('{"\\u0061": "\\u00e9 "}\n{"a": "2026-01-01"}\n', "text", ["é ", "2026-01-01"]),
    ],
)
def test_values(read, text, kind, expected):
    assert read(text, kind) == expected


def test_a_key_that_first_shows_far_down(read):
    text = '{"b": 1}\n' * 100 + '{"a": "x"}\n{"a": null}\n{"a": NaN}\n'
    assert read(text, "text", optional=True) == [None] * 100 + ["x", None, None]


def test_a_part_in_which_a_key_is_always_null(tmp_path):
    (tmp_path / "0.json").write_text('{"a": "x", "b": 1}\n')
    (tmp_path / "1.json").write_text('{"b": 1}\n')
    rows = Source(tmp_path).read({"a": Column("a", "text", optional=True)})
    assert rows.table["a"].to_pylist() == ["x", None]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"a": 1', ": is not one whole JSON object"),
        ('{"a": 1}{"a": 1}', ": is not one whole JSON object"),
        ("null", ": is not one whole JSON object"),
        ("\0\0", ": has NUL bytes"),
        ('{"b": 1}', ", column 'a': is empty"),
        ('{"a": "x"}', ", column 'a': 'x' is not a number"),
    ],
)
def test_a_bad_line_is_named_across_blocks(read, line, problem):
    good = json.dumps({"a": 1, "b": "x" * 1000}) + "\n"
    with pytest.raises(FileError, match=f"line 1102{problem}"):
        read(good * 1100 + f"\n{line}\n" + good, "number")


keys = st.sampled_from(["a", "b", 'é"'])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner),
    max_leaves=4,
)


@pytest.mark.parametrize("name", ["rust", "numpy"])
@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(
    rows=st.lists(st.dictionaries(keys, values), max_size=3),
    paths=st.lists(st.tuples(keys) | st.tuples(keys, keys | st.integers(0, 1)), max_size=3),
)
def test_the_kernel_picks_what_json_loads(name, rows, paths):
    block = "\n".join(map(json.dumps, rows)).encode()
    with _kernels.use_backend(name):
        lines, columns = _kernels.active().json_cells(block, paths)
    assert lines.tolist() == list(range(len(rows)))
    for path, (offsets, data) in zip(paths, columns, strict=True):
        for row, value in enumerate(rows):
            for step in path:
                inside = dict(enumerate(value)) if isinstance(value, list) else value
                value = inside.get(step) if isinstance(inside, dict) else None
            cell = data[offsets[row] : offsets[row + 1]].tobytes().decode()
            assert (cell if isinstance(value, str) else json.loads(cell or "null")) == value
