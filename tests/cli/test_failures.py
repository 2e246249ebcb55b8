"""What is not the user's fault is not called bad input, nor a failed condition."""

from saving import CSV, NAMES, write

from ctrmetrics.files import Source


def test_an_unforeseen_error_has_its_own_status(run, monkeypatch):
    def fail(*_):
        raise KeyError("s3://key:secret@bucket/\x1b[2J")

    write({"t": CSV})
    monkeypatch.setattr(Source, "find", fail)
    done = run("eval t", NAMES)
    assert (done.status, done.out) == (3, "")
    assert "KeyError: 's3://bucket/" in done.err
    assert "\x1b" not in done.err
