"""Resume a run with a file that is unchanged, extended, corrected, edited, or new under a reused name."""

import random

import pytest

import postprob
from log.loans import generate_loans, read_logged_events, write_csv
from postprob import InputError

OPTIONS_BY_SCENARIO = {
    "plain": {},
    "ids": {"id": "id"},
    "delay": {"delay": 9},
    "ids and delay": {"id": "id", "delay": 9},
    "times": {"time": "at", "known_at": "known"},
    "ids and times": {"id": "id", "time": "at", "known_at": "known"},
}


class ResumableRun:
    """A run that ingests successive CSV files with fixed `options`, and 300 `rows` that suit those options."""

    def __init__(self, directory, options):
        self._directory = directory
        self.path = directory / "run"
        self.options = options
        self.rows = generate_loans(300, ids="id" in options, times="time" in options)

    def ingest_rows(self, rows, file_name="today.csv"):
        data_path = write_csv(self._directory / file_name, rows)
        return postprob.run(data_path, "bayes", out=self.path, resume=True, **self.options)

    def assert_equals_single_ingest(self, rows):
        """Assert that the log equals that of a new run which ingests `rows` from one file."""
        reference = self._directory / "reference"
        postprob.run(write_csv(self._directory / "reference.csv", rows), "bayes", out=reference, **self.options)
        assert read_logged_events(self.path) == read_logged_events(reference)


@pytest.fixture(params=OPTIONS_BY_SCENARIO)
def run(request, tmp_path):
    return ResumableRun(tmp_path, OPTIONS_BY_SCENARIO[request.param])


def test_resume_skips_logged_rows_in_renamed_or_concatenated_files(run):
    run.ingest_rows(run.rows[:100], "monday.csv")
    head = run.ingest_rows(run.rows[100:200], "tuesday.csv").head
    repeated_files = {"monday.csv": run.rows[:100], "copy.csv": run.rows[100:200], "prefix.csv": run.rows[:40]}
    for file_name, rows in repeated_files.items():
        summary = run.ingest_rows(rows, file_name)
        assert (summary.head, summary.skipped) == (head, {"repeated": len(rows)})
    assert run.ingest_rows(run.rows, "week.csv").added["inputs"] == 100
    assert run.ingest_rows(run.rows, "week.csv").added["inputs"] == 0
    run.assert_equals_single_ingest(run.rows)


def test_resume_ingests_only_appended_rows(run):
    added_counts = [run.ingest_rows(run.rows[:stop]).added["inputs"] for stop in (3, 100, 101, 300)]
    assert added_counts == [3, 97, 1, 199]
    run.assert_equals_single_ingest(run.rows)


def test_resume_ingests_new_rows_under_a_reused_file_name(run):
    for start, stop in [(0, 100), (100, 102), (102, 200), (0, 100), (200, 300), (102, 200)]:
        run.ingest_rows(run.rows[start:stop])
    run.assert_equals_single_ingest(run.rows)


@pytest.mark.parametrize("file_name", ["today.csv", "corrected.csv"])
def test_resume_continues_after_an_invalid_cell_is_corrected(run, file_name):
    with pytest.raises(InputError, match="12 kg"):
        run.ingest_rows([*run.rows[:12], run.rows[12] | {"amount": "12 kg"}, *run.rows[13:]])
    assert run.ingest_rows(run.rows, file_name).skipped == {"repeated": 12}
    run.assert_equals_single_ingest(run.rows)


@pytest.mark.parametrize("file_name", ["today.csv", "edited.csv"])
@pytest.mark.parametrize("row_index", [0, 70])
def test_resume_rejects_an_edit_of_a_logged_row(run, file_name, row_index):
    run.ingest_rows(run.rows[:100])
    edited_rows = list(run.rows)
    edited_rows[row_index] = run.rows[row_index] | {"amount": 1}
    with pytest.raises(InputError, match=rf"row {row_index + 1}\b"):
        run.ingest_rows(edited_rows, file_name)
    run.assert_equals_single_ingest(run.rows[:100])


def test_resume_with_an_overlapping_window_requires_ids(run):
    run.ingest_rows(run.rows[:200])
    if "id" in run.options:
        run.ingest_rows(run.rows[50:])
        run.assert_equals_single_ingest(run.rows)
    else:
        with pytest.raises(InputError, match="differs from what was logged"):
            run.ingest_rows(run.rows[50:])


def test_resume_distinguishes_files_that_have_few_distinct_rows(tmp_path):
    run = ResumableRun(tmp_path, {})
    rng = random.Random(0)
    rows = [{"coin": rng.choice("ht"), "label": rng.choice("ab")} for _ in range(600)]
    for start in (*range(0, 600, 60), 120):
        run.ingest_rows(rows[start : start + 60])
    run.assert_equals_single_ingest(rows)


def test_labels_added_to_logged_rows_are_learned_before_new_rows(tmp_path):
    run = ResumableRun(tmp_path, OPTIONS_BY_SCENARIO["ids"])
    run.ingest_rows([row | {"label": None} for row in run.rows[:3]])
    summary = run.ingest_rows([*run.rows[:5], run.rows[4]])
    assert summary.added == {"inputs": 2, "labels": 3, "corrections": 0}
    assert summary.skipped == {"repeated": 4}
    assert [event["event"] for event in read_logged_events(run.path)] == ["input"] * 3 + ["label"] * 3 + ["input"] * 2


def test_recognizer_remains_usable_after_its_first_chunk_is_rejected(tmp_path):
    rows = generate_loans(5, ids=True)
    with postprob.Recognizer("bayes", log=tmp_path / "run", id="id") as recognizer:
        with pytest.raises(InputError, match='row 3: the id "L0" has come before'):
            recognizer.run([*rows[:2], rows[2] | {"id": "L0"}])
        assert recognizer.run(rows).added["inputs"] == 3
    assert postprob.replay(tmp_path / "run").events == 5


@pytest.mark.parametrize(("start", "stop"), [(150, 300), (190, 300), (198, 300), (50, 120)])
def test_overlap_under_another_name_is_refused_and_logs_nothing(tmp_path, start, stop):
    run = ResumableRun(tmp_path, {})
    run.ingest_rows(run.rows[:200], "monday.csv")
    with pytest.raises(InputError, match="overlaps"):
        run.ingest_rows(run.rows[start:stop], "tuesday.csv")
    run.assert_equals_single_ingest(run.rows[:200])


def test_overlap_between_the_files_of_one_call_is_refused(tmp_path):
    rows = generate_loans(300)
    paths = [write_csv(tmp_path / "a.csv", rows[:200]), write_csv(tmp_path / "b.csv", rows[120:])]
    with pytest.raises(InputError, match=r"b\.csv overlaps"):
        postprob.run(paths, "bayes", out=tmp_path / "run")
