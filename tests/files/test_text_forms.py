"""Text as people really save it reads the same as a clean file."""

import bz2
import gzip

import pyarrow as pa
import pytest

from ctrmetrics.files import Column, FileError, Source

EXPECTED = {"y": [1, 0, 1], "s": [0.75, 0.25, 0.5], "u": ["a", "b", "a"]}
CLEAN = "label,score,user\n1,0.75,a\n0,0.25,b\n1,0.5,a\n"
BODY = CLEAN.partition("\n")[2]

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'label,score,user\n1,"0,75",a\n0,"0,25",b\n1,"0,5",a\n',
    "one space": CLEAN.replace(",", " "),
    "aligned": "  label  score user \n      1   0.75 \t a\n      0   0.25    b  \n 1 0.5 a",
    "spaces and quotes": '"label" "score"  "user"\n1 0.75  "a"\n0 0.25 "b" \n1 0.5 "a"\n',
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "spaces around quotes": 'label, score, user\n1, 0.75, "a" \n0, "0.25", "b"\n1, 0.5, a\n',
    "space after separator": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in data": "label,score,user\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": "label,score,user,\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("b\n", "b\n\n,,\n  \n") + "\n\n",
    "title": "Predictions for May, final\n\n" + CLEAN,
    "padded title": "Predictions,,\nRows,3,\n,,\n" + CLEAN,
    "title with spaces": "Model test results\n" + CLEAN.replace(",", " "),
    "excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "numpy's header with commas": "# " + CLEAN,
    "case and spaces in names": " Label ,SCORE,User\n" + BODY,
    "labels with a point": "label,score,user\n1.0,0.75,a\n0.0,0.25,b\n1.000e+00,0.5,a\n",
    "labels as words": "label,score,user\nTrue,7.5E-1,a\nFALSE,+.25,b\ntrue,0.5,a\n",
    "a two-line cell": 'label,score,user,note\n1,0.75,a,"x\nw,0,b,""y"""\n0,0.25,b,\n1,0.5,a,\n',
    "a quote inside a cell": 'label,score,user,note\n1,0.75,a,5" tv\n0,0.25,b,\n1,0.5,a,7" tv\n',
}


def read(path, names=("label", "score", "user"), **options):
    kinds = ("label", "number", "text")
    columns = {key: Column(*each) for key, *each in zip(EXPECTED, names, kinds, strict=False)}
    expect = [name for name in names if isinstance(name, str)]
    return Source(path, expect=expect, **options).read(columns).table.to_pydict()


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return tmp_path / "data.csv"

    return save


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_by_name(save, form):
    assert read(save(FORMS[form])) == EXPECTED


@pytest.mark.parametrize("form", [form for form in FORMS if form != "title with spaces"])
def test_every_form_reads_by_position(save, form):
    assert read(save(FORMS[form]), (1, 2, 3)) == EXPECTED


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "   ", "::"])
@pytest.mark.parametrize("above", ["", "\ufeff", "# made by train.py\n"])
def test_without_a_header_the_first_row_is_data(save, separator, above):
    assert read(save(above + BODY.replace(",", separator)), (1, 2, 3)) == EXPECTED


def test_decimal_commas_without_a_header(save):
    assert read(save(BODY.replace(",", ";").replace(".", ",")), (1, 2, 3)) == EXPECTED


def test_empty_cells_between_tabs_keep_their_positions(save):
    assert read(save(BODY.replace(",", "\t\t")), (1, 3, 5)) == EXPECTED


def test_one_column_of_decimal_commas(save):
    rows = Source(save("score\n0,75\n0,25\n")).read({"s": Column("score", "number")})
    assert rows.table["s"].to_pylist() == [0.75, 0.25]


@pytest.mark.parametrize("mark", [".", ","])
def test_the_decimal_mark_may_first_show_far_down(save, mark):
    path = save("label;score\n" + "0;0\n" * 500 + f"1;0{mark}5\n")
    assert read(path, ("label", "score"))["s"] == [0] * 500 + [0.5]


def test_a_cell_full_of_numbers_does_not_decide_the_separator(save):
    path = save("label,score,user\n" + "1,0.5,a 1 2 3 4 5 6\n" * 3)
    assert read(path, (1, 2, 3))["u"] == ["a 1 2 3 4 5 6"] * 3


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".gz", gzip.compress),
        (".GZ", lambda data: gzip.compress(data[:20]) + gzip.compress(data[20:])),
        (".zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        (".bz2", bz2.compress),
    ],
)
def test_compressed_text(tmp_path, suffix, compress):
    path = tmp_path / f"data.csv{suffix}"
    path.write_bytes(compress(CLEAN.encode()))
    assert read(path) == EXPECTED


def test_minus_one_stays_a_label_of_its_own(save):
    assert read(save("label\n-1\n+1\n0\n"), ("label",)) == {"y": [-1, 1, 0]}


def test_ids_are_text_and_never_merge(save):
    ids = ["007", "7", "7.0", "NA", "null", str(2**64), str(2**64 + 1)]
    path = save("label,score,user\n" + "".join(f"1,0.5,{each}\n" for each in ids))
    assert read(path)["u"] == ids


def test_large_integer_scores_stay_exact(save):
    scores = [1] * 300_000 + [2**53, 2**53 + 1]
    path = save("label,score\n" + "".join(f"1,{each}\n" for each in scores))
    assert read(path, ("label", "score"))["s"] == scores


def test_optional_cells_are_null_and_empty_rows_are_still_skipped(save):
    source = Source(save("y\tn\tt\n1\t\ta\n\n\t2\t\n\t\t\n0\t3\t \n"))
    kinds = {"y": "label", "n": "number", "t": "text"}
    rows = source.read({name: Column(name, kind, optional=True) for name, kind in kinds.items()})
    assert rows.table.to_pydict() == {"y": [1, None, 0], "n": [None, 2, 3], "t": ["a", None, None]}


def test_one_column_can_be_read_in_two_ways(save):
    columns = {"n": Column("hour", "number"), "t": Column("hour", "text")}
    rows = Source(save("hour;x\n07;a\n1,5;b\n")).read(columns)
    assert rows.table.to_pydict() == {"n": [7, 1.5], "t": ["07", "1,5"]}


def test_the_header_that_pandas_gives_unnamed_columns(save):
    path = save("0,1\n1,0.75\n0,0.25\n")
    with pytest.raises(FileError, match="name of one column and the position of another"):
        read(path, ("0", "1"))
    expected = {"y": [1, 0], "s": [0.75, 0.25]}
    assert read(path, ("name:0", "name:1")) == expected
    assert read(path, ("position:1", "2")) == expected
    assert read(path, ("1", "2"), header=False) == {"y": [0, 1, 0], "s": [1, 0.75, 0.25]}


def test_a_header_may_hold_numbers(save):
    assert read(save("label,2024\n1,0.5\n"), ("label", "2024")) == {"y": [1], "s": [0.5]}


def test_an_exact_name_wins_over_another_case(save):
    assert read(save("label,Score,score\n1,0.1,0.2\n"), ("label", "score"))["s"] == [0.2]


def test_quoted_cells_cross_the_blocks_of_a_large_file(save):
    note = '"' + "this,is not,a row\n" * 2000 + '"'
    path = save("label,score,note\n" + "".join(f"1,{row},{note}\n" for row in range(100)))
    rows = Source(path).read({"s": Column("score", "number")})
    assert rows.table["s"].to_pylist() == list(range(100))
    assert rows.place("s", 99).line == 2 + 99 * 2001
