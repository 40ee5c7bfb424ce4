"""The index and the snapshots bound what opening a run reads, and change no result."""

import shutil
from collections import Counter

import pytest

import postprob
from log.loans import generate_loans, select_input_values
from postprob import InputError, Recognizer
from postprob.log import snapshots, writer
from postprob.log.snapshot_thinning import SnapshotThinner
from postprob.log.storage import LocalStorage, open_storage

ROWS = generate_loans(2100, ids=True)


@pytest.fixture(scope="module")
def original_run(tmp_path_factory):
    """A run of 2,000 inputs, with a commit and a snapshot for every 50."""
    run = tmp_path_factory.mktemp("caches")
    postprob.run(ROWS[:2000], "bayes", out=run, id="id", snapshot_every=50)
    return run


@pytest.fixture
def run(original_run, tmp_path):
    return shutil.copytree(original_run, tmp_path / "run")


def test_number_of_data_files_read_does_not_depend_on_the_log(run, monkeypatch):
    read_counts, original_read_file = Counter(), LocalStorage.read_file

    def count_read(storage, name):
        read_counts[name.partition("/")[0]] += 1
        return original_read_file(storage, name)

    monkeypatch.setattr(LocalStorage, "read_file", count_read)
    assert postprob.run(ROWS[2000:], out=run, resume=True).events == 2100
    assert read_counts["decisions"] + read_counts["inputs"] == 0
    with Recognizer(log=run) as recognizer:
        assert recognizer.decide(select_input_values(ROWS[7]), id="L7").t == 7
    assert postprob.explain(run, id="L1234").t == 1234
    assert read_counts["inputs"] <= 16


@pytest.mark.parametrize("has_index", [True, False])
def test_old_ids_labels_and_scores_are_the_same_without_the_index(run, has_index):
    if not has_index:
        shutil.rmtree(run / "index")
    assert postprob.explain(run, id="L70").label == ROWS[70]["label"]
    summary = postprob.label(run, [{"id": "L70", "label": "fraud"}, ROWS[71], ROWS[2050]], correct=True)
    assert summary.skipped == {"unknown id": 1, "same label": 1}
    scores = postprob.report(run).overall
    assert (summary.accuracy, summary.log_loss) == pytest.approx((scores.accuracy, scores.log_loss))
    with Recognizer(log=run) as recognizer, pytest.raises(InputError, match="has come before"):
        recognizer.decide({"amount": 1.5}, id="L3")


def test_thinning_keeps_the_newest_snapshot_and_even_gaps(run):
    storage = open_storage(run)
    total_bytes = sum(path.stat().st_size for path in (run / "snapshots").iterdir())
    SnapshotThinner(storage).thin_snapshots(total_bytes // 5, remove_orphans=True)
    input_counts = sorted(name.input_count for name in snapshots.list_manifests(storage))
    assert 5 <= len(input_counts) <= 15
    assert input_counts[-1] == 2000
    assert max(after - before for before, after in zip([0, *input_counts], input_counts, strict=False)) <= 400
    assert postprob.verify(run).snapshots == len(input_counts)


def test_single_calls_maintain_the_caches_in_the_background(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_MAX_JOURNAL_ENTRIES", 4)
    with Recognizer("bayes", log=tmp_path / "run") as recognizer:
        for row in ROWS[:400]:
            recognizer.label(recognizer.decide(select_input_values(row), id=row["id"]), row["label"])
        recognizer.open_run.log.wait_for_maintenance()
        crashed_run = shutil.copytree(tmp_path / "run", tmp_path / "crashed")
        expected = recognizer.predict({"amount": 1.5})
    assert list(crashed_run.glob("index/manifest-*"))
    assert postprob.verify(crashed_run).snapshots > 0
    with Recognizer(log=crashed_run) as recognizer:
        assert recognizer.predict({"amount": 1.5}) == expected
        assert recognizer.decide(select_input_values(ROWS[5]), id="L5").t == 5


def test_ids_of_a_new_run_leave_memory_once_they_are_indexed(tmp_path):
    with Recognizer("bayes", log=tmp_path, id="id") as recognizer:
        for start in range(0, 2000, 50):
            recognizer.run(ROWS[start : start + 50])
        assert recognizer.open_run._ingestor.id_index._recent_id_count <= 200
        assert recognizer.run(ROWS).skipped == {"repeated": 2000}
