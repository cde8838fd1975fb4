import oryxnb as ev
from oryxnb._core import redaction
from oryxnb._store.work import CallRecord, WorkRecord

KEY = "q8Zr41xTb7Lm20Vw95Kd"


def echo(inputs):
    return inputs["text"][::-1]


def same(ctx):
    return ctx.output == ctx.inputs["text"][::-1]


def sweep_giving(*outputs):
    return ev.Sweep(echo, cases=[{"text": text[::-1]} for text in outputs], evaluators=[same])


def test_a_password_in_an_output_is_left_as_it_is(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "password123")
    result = sweep_giving("password123 is weak", "[hidden]").run(confirm=False)
    assert list(result.df["output"]) == ["password123 is weak", "[hidden]"]
    assert result.df["same"].all()
    assert "[hidden] in" not in str(result)


def test_a_blanked_output_is_scored_as_it_was_or_not_at_all(monkeypatch, tmp_path):
    monkeypatch.setenv("VENDOR_API_KEY", KEY)
    sweep = sweep_giving(f"[hidden] is {KEY}")
    for result in (sweep.run(confirm=False), sweep.run(confirm=False, rescore=True)):
        assert list(result.df["output"]) == ["[hidden] is [hidden]"]
        assert list(result.df["same"]) == [True]
        assert "An API key is stored and shown as" in str(result)
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    monkeypatch.delenv("VENDOR_API_KEY")
    monkeypatch.setattr(redaction, "_registry", redaction._SecretRegistry())  # As in a new process.
    result = sweep.run(confirm=False, rescore=True)
    assert "same" not in result.df
    assert "Not scored" in result.df["evaluator_error"][0]


def test_an_output_that_was_stored_blanked_with_no_tag_is_named(monkeypatch):
    sweep = sweep_giving("[hidden] is weak")
    with monkeypatch.context() as earlier:
        earlier.setattr(CallRecord, "pack", WorkRecord.pack)
        sweep.run(confirm=False)
    assert "stored 1 of the outputs with [hidden]" in str(sweep.run(confirm=False))
    assert "of the outputs with" not in str(sweep.run(confirm=False, reset=True))
