"""`report`: the metrics and the HTML page of a stored run, checked against the run's `export`."""

import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import postprob
from log.loans import generate_loans


def test_metrics_equal_scikit_learn_metrics_of_exported_decisions(tmp_path):
    rows = generate_loans(400, ids=True)
    run_directory = tmp_path / "run"
    model = {"preset": "bayes", "audit": ["purpose"], "priors": {"good": 0.5, "bad": 0.5}}
    partly_labelled_rows = [row | {"label": None} if i % 4 == 3 else row for i, row in enumerate(rows)]
    postprob.run(partly_labelled_rows, model, out=run_directory, id="id")
    postprob.label(run_directory, rows[::-1])

    assert postprob.export(run_directory, tmp_path / "out.parquet") == 400
    exported = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert list(exported) == ["t", "label", "decision", "p_good", "p_bad", "id", "amount", "purpose"]
    labels, actions = exported["label"], exported["decision"]
    assert labels == [row["label"] for row in rows]

    report = postprob.report(run_directory, by="Purpose")
    scores = report.overall
    assert scores.f1 == pytest.approx(metrics.f1_score(labels, actions, average="macro"))
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(labels, actions))
    assert scores.log_loss == pytest.approx(metrics.log_loss(labels, exported["p_good"]))
    assert scores.auc == pytest.approx(metrics.roc_auc_score(labels, exported["p_good"]), abs=1e-4)
    for group in report.groups:
        is_correct = [labels[i] == actions[i] for i, purpose in enumerate(exported["purpose"]) if purpose == group.name]
        assert group.scores.accuracy == pytest.approx(sum(is_correct) / len(is_correct))

    # An audit column is available for grouping, but is not a characteristic.
    characteristics = postprob.explain(run_directory, 399).characteristics
    assert [characteristic.name for characteristic in characteristics] == ["amount"]


def test_page_shows_decision_regions_for_two_numeric_columns(tmp_path):
    rows = [
        {"amount": row["amount"], "term": i % 17, "label": row["label"]} for i, row in enumerate(generate_loans(200))
    ]
    postprob.run(rows, "bayes", out=tmp_path / "run")
    postprob.report(tmp_path / "run", tmp_path / "page.html")
    assert "regions" in (tmp_path / "page.html").read_text().lower()
