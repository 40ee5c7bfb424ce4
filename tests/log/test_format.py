"""Third-party code can read and verify a run by following docs/log.md."""

import re
from pathlib import Path

import pyarrow as pa
import pytest

import postprob
from log.loans import flip_bit, generate_loans, list_decision_files, read_commits, read_run_files, select_input_values
from log.verifier import verify_chain
from postprob import Recognizer

FORMAT_DOCUMENT = Path(__file__).parents[2] / "docs/log.md"


def test_independent_verifier_agrees_on_every_head_and_receipt(tmp_path):
    run = tmp_path / "run"
    first_head = postprob.run(generate_loans(50), "bayes", out=run, delay=3).head
    with Recognizer(log=run) as recognizer:
        receipts = [
            recognizer.decide(select_input_values(row) | {"town": "Köln"}, id=index).receipt
            for index, row in enumerate(generate_loans(3))
        ]
        recognizer.label(1, "fraud")
        heads_while_open = verify_chain(run)
        assert list(heads_while_open)[-1] == recognizer.head

    input_count_by_head = verify_chain(run)
    assert input_count_by_head.items() > heads_while_open.items()
    assert [input_count_by_head[head] for head in (first_head, *receipts)] == [50, 51, 52, 53]
    assert {head: postprob.verify(run, head).vouched for head in input_count_by_head} == input_count_by_head

    flip_bit(list_decision_files(run)[0], 500)
    with pytest.raises(AssertionError):
        verify_chain(run)


def test_independent_verifier_accepts_takeover_retraining_and_fork(tmp_path):
    run = tmp_path / "run"
    with Recognizer("bayes", log=run) as first_writer:
        receipt = first_writer.decide({"x": 1.5}, id="A").receipt
        with Recognizer(log=run, take_over=True) as second_writer:
            second_writer.label("A", "bad")
    postprob.retrain_model(run, exclude_labels=["A"], reason="wrong label")
    fork = postprob.fork_run(run, tmp_path / "fork")
    input_count_by_head = verify_chain(tmp_path / "fork")
    assert [input_count_by_head[head] for head in (receipt, fork.parent_head, fork.head)] == [1, 1, 1]


def test_documented_example_reads_every_event_of_a_live_run(tmp_path):
    [example_code] = re.findall(r"```python\n(.*?)```", FORMAT_DOCUMENT.read_text(), re.DOTALL)
    namespace = {}
    exec(example_code, namespace)
    rows = [row | {"town": f"town {index % 300}"} for index, row in enumerate(generate_loans(700, ids=True))]
    postprob.run([rows[:20], rows[20:100]], "bayes", out=tmp_path, id="id")
    with Recognizer(log=tmp_path) as recognizer:
        decisions = [recognizer.decide(select_input_values(row), id=row["id"]) for row in rows[100:]]
        recognizer.label("L699", "bad")
        events = namespace["read_rows"](tmp_path)
    assert [event["event"] for event in events] == ["input"] * 700 + ["label"]
    for column, key in [("id", "id"), ("input.amount", "amount"), ("input.town", "town")]:
        assert [event[column] for event in events[:700]] == [row[key] for row in rows]
    assert [event["posterior"] for event in events[100:700]] == [list(each.posterior.values()) for each in decisions]


def test_ids_and_inputs_are_only_in_the_input_files(tmp_path):
    with Recognizer("bayes", log=tmp_path) as recognizer:
        recognizer.run(generate_loans(5))
        recognizer.label(recognizer.decide({"purpose": "Lovelace"}, id="Ada"), "good")
    for path in list_decision_files(tmp_path):
        text = str(pa.ipc.open_file(path.read_bytes()).read_all().to_pydict())
        assert not re.search("Ada|Lovelace|input\\.", text)
    assert not re.search("Ada|Lovelace", str(read_commits(tmp_path)))


def test_ignored_column_is_never_stored(tmp_path):
    rows = [row | {"name": "Ada Lovelace"} for row in generate_loans(5)]
    with Recognizer("bayes", log=tmp_path, ignore="name") as recognizer:
        recognizer.run(rows)
        recognizer.decide(rows[0])
        assert not any(b"Lovelace" in data for data in read_run_files(tmp_path).values())
        assert [set(recognizer.explain(t).input) for t in (0, 5)] == [{"amount", "purpose"}] * 2
