"""`read_events`, and the audit commands that stop at a head."""

import json
from datetime import datetime

import pyarrow.parquet as pq
import pytest

import postprob
from log.loans import generate_loans
from postprob import DamageError, Recognizer


@pytest.fixture
def live_run(tmp_path):
    """A run whose columns, patterns and rule change, and whose last events are in the journal."""
    postprob.run([{"id": "A", "x": 1.5, "label": "good"}, {"id": "B", "x": 2.5}], "bayes", out=tmp_path, id="id")
    with Recognizer({"decision": {"reject_below": 0.25}}, log=tmp_path, reason="audit") as recognizer:
        recognizer.label("B", "bad")
        row = {"x": 3.5, "Event": "sale", "when": datetime(2024, 1, 2), "vector": [1.0, 2.0]}
        decision = recognizer.decide(row, id="C")
        recognizer.label("B", "good", correct=True)
        yield tmp_path, decision


def test_events_have_one_schema_with_label_history_and_rule(live_run):
    run, decision = live_run
    events = postprob.read_events(run).read_all().to_pydict()
    assert events["event"] == ["input", "input", "label", "input", "correction"]
    assert (events["t"], events["id"]) == ([0, 1, 1, 2, 1], list("ABBCB"))
    assert events["label"] == ["good", None, "bad", None, "good"]
    assert events["logged_at"] == sorted(events["logged_at"])
    assert events["p_bad"] == [None, 0, None, decision.posterior["bad"], None]
    assert [json.loads(rule)["reject_below"] for rule in events["rule"]] == [0, 0, 0.25, 0.25, 0.25]
    assert events["rule_reason"] == [None, None, "audit", "audit", "audit"]
    assert (events["x"], events["input.Event"][3], events["vector"][3]) == ([1.5, 2.5, None, 3.5, None], "sale", [1, 2])
    assert postprob.read_events(run, decision.receipt).read_all().num_rows == 4


def test_polars_and_duckdb_take_the_stream(live_run):
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    run, _ = live_run
    assert polars.DataFrame(postprob.read_events(run))["x"].sum() == 7.5
    assert duckdb.from_arrow(postprob.read_events(run)).aggregate("count(*), sum(x)").fetchall() == [(5, 7.5)]


def test_audit_at_a_head_ignores_later_labels(tmp_path):
    run, rows = tmp_path / "run", generate_loans(100, ids=True)
    summary = postprob.run(rows[:60] + [row | {"label": None} for row in rows[60:]], "bayes", out=run, id="id")

    def audit_run(**options):
        postprob.export(run, tmp_path / "export.parquet", **options)
        return (
            postprob.report(run, tmp_path / "report.html", **options).as_dict(),
            pq.read_table(tmp_path / "export.parquet").to_pylist(),
            postprob.explain(run, id="L70", **options).as_dict(),
            postprob.predict(run, rows, **options).to_pylist(),
        )

    expected = audit_run()
    postprob.label(run, [row | {"label": "bad"} for row in rows[60:]])
    postprob.run(generate_loans(10, first=100, ids=True), out=run, resume=True, snapshot_every=5)
    assert audit_run(head=summary.head) == expected
    assert all(actual != earlier for actual, earlier in zip(audit_run(), expected, strict=True))
    with pytest.raises(DamageError, match="never had the head"):
        postprob.report(run, head="0" * 64)
