"""Files as R, Hive, Spark and pandas leave them give the right number, or none."""

import gzip
import io
from pathlib import Path

import pyarrow as pa
import pytest

ROWS = [(1, 0.9), (0, 0.7), (1, 0.5), (0, 0.1)]  # 3 of 4 pairs are in order
NAMES = "--label y --score p"
POSITIONS = "--label 1 --score 2"


def lines(form):
    return "".join(form.format(y=y, p=p, row=row) + "\n" for row, (y, p) in enumerate(ROWS, 1))


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def stream_without_its_end():
    table, sink = pa.table({"y": [1, 0], "p": [0.9, 0.7]}), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
        return sink.getvalue()


CLEAN = "y,p\n" + lines("{y},{p}")


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"t": '"y" "p"\n' + lines('"{row}" {y} {p}')}, NAMES),
        ({"t": '"y"\t"p"\n' + lines('"{row}"\t{y}\t{p}')}, "--label 2 --score 3"),
        ({"t/000000_0": lines("{y}\x01{p}")}, POSITIONS),
        ({"t/a": "1,0.9\n1,2\n", "t/b": "0,1\n0,0.1\n"}, POSITIONS),
        ({"t": "0,0\n1,0.9\n0,0.7\n1,0.5\n"}, POSITIONS + " --no-header"),
        ({"t": "y,p,c\n" + lines("{y},{p},NA")}, NAMES + " --by c"),
        ({"t": "y,p,c\n" + lines('{y},{p},"one\ntwo,three,four"')}, NAMES),
        ({"t/a": CLEAN, "t/_SUCCESS": "", "t/_temporary/0/b": CLEAN}, NAMES),
    ],
)
def test_it_is_read(report_of, files, arguments):
    write(files)
    (metrics,) = report_of("t", arguments)["models"].values()
    assert (metrics["rows"], metrics["auc"]) == (4, 0.75)


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"t": 'y,p,c\n1,.9,"tv\n0,.7,x\n1,.5,40"\n0,.1,x\n'}, f"t {NAMES}", "line 2: has a quote"),
        ({"t": 'y\tc\tp\n1\t"\t.9\n0\t"\t.7\n0\tx\t.1\n'}, f"t {NAMES}", "line 2: has a quote"),
        ({"t": "y,c,p\n" + lines(r'{y},"a \"b\", c",{p}')}, f"t {NAMES}", "must be doubled"),
        ({"t": "0,0\n" + lines("{y},{p}")}, f"t {POSITIONS}", "line 1: may be data"),
        ({"t": "id,0,1\n" + lines("{row},{y},{p}")}, "t --label 2 --score 3", "may be data"),
        (
            {"t": "0\n" + lines("{p}"), "u": "0\n" + lines("{y}")},
            "t --labels-from u --label labels:1 --score predictions:1",
            "may be data",
        ),
        ({"t": "y,p,u\n1,.9,a\n0,.7,NA\n"}, f"t {NAMES} --group u", "line 3, column 'u': is miss"),
        ({"t": "y,p,u\n1,.9,\\N\n0,.7,a\n"}, f"t {NAMES} --group u", "is missing (\\N)"),
        ({"t/a.gz": gzip.compress(CLEAN.encode()), "t/b.gz": ""}, f"t {NAMES}", "is cut short"),
        ({"t": stream_without_its_end()}, f"t {NAMES}", "no end marker"),
        ({"t/a": CLEAN, "t/_temporary/0/b": CLEAN}, f"t {NAMES}", "has not finished"),
        ({"t/a.csv": CLEAN, "t/_delta_log/0": ""}, f"t/*.csv {NAMES}", "is a Delta table"),
        ({"t/d=1/a": CLEAN, "t/.hoodie/0": ""}, f"t/d=1 {NAMES}", "is a Hudi table"),
        ({"t": CLEAN.encode("utf-16")}, f"t {NAMES}", "as CSV UTF-8"),
        ({"t": CLEAN}, f"t {NAMES} --group y --group p", "only once"),
        ({"t": CLEAN}, f"t {NAMES} --require gauc>0.5", "needs each row's group"),
    ],
)
def test_it_is_refused(run, files, arguments, message):
    write(files)
    done = run("eval", arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
