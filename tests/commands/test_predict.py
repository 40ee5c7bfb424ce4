"""`predict`: decisions from the state of a stored run, without learning or logging."""

import postprob
from log.loans import generate_loans
from postprob.commands.predict import stream_predictions
from postprob.engines import ActorLostError
from postprob.engines.pipeline import ActorPipeline
from postprob.runtime import prediction


def test_each_prediction_equals_decision_for_row_as_next_input(tmp_path):
    rows = generate_loans(103)
    training_rows, query_rows = rows[:100], rows[100:]
    postprob.run(training_rows, "bayes", out=tmp_path)
    predictions = postprob.predict(tmp_path, query_rows).to_pylist()
    for row, actual in zip(query_rows, predictions, strict=True):
        expected = postprob.run([*training_rows, row], "bayes").decisions.to_pylist()[-1]
        assert (actual["decision"], actual["p_bad"]) == (expected["decision"], expected["p_bad"])


def test_lost_actor_neither_repeats_nor_drops_rows_of_a_stream(tmp_path, monkeypatch):
    postprob.run(generate_loans(100), "bayes", out=tmp_path)
    expected_rows = postprob.predict(tmp_path, generate_loans(6, seed=1)).to_pylist()
    submit_events = ActorPipeline.submit_events
    failing_indices = {2}

    def submit_or_fail(pipeline, events, as_queries=False):
        if as_queries and events.t[0] in failing_indices:
            failing_indices.clear()
            raise ActorLostError("injected fault")
        return submit_events(pipeline, events, as_queries)

    monkeypatch.setattr(ActorPipeline, "submit_events", submit_or_fail)
    monkeypatch.setattr(prediction, "_MAX_BATCH_PROBABILITIES", 4)
    rows = []
    stream_predictions(tmp_path, iter(generate_loans(6, seed=1)), lambda table: rows.extend(table.to_pylist()))
    assert (rows, failing_indices) == (expected_rows, set())
