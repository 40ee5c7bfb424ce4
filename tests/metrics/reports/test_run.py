"""`write_run_report`: the sections, values and figures of the page."""

import numpy as np
import pytest

from metrics.reports.page_parsing import extract_figure_texts, extract_section_titles
from metrics.synthetic import LOAN_LOSSES, build_outcomes, generate_outcomes, generate_pattern_names, split_outcomes
from postprob.metrics import measure
from postprob.metrics.reports import Regions, write_run_report
from postprob.schema.errors import StorageError

pytestmark = pytest.mark.filterwarnings("error")


def render_report(directory, batches, importance=(), regions=None, **options):
    """Write a run report into `directory`, and return its HTML."""
    path = directory / "report.html"
    write_run_report(path, title="t", facts={}, stretches=batches, importance=importance, regions=regions, **options)
    return path.read_text("utf-8")


def test_all_sections_are_rendered_from_a_single_pass_iterator(tmp_path):
    x, y = np.random.default_rng(0).uniform([[10], [-1]], [[20], [1]], (2, 3000))
    x[:3] = np.nan, np.inf, 1e12
    grid_bounds = []

    def decide_actions(grid_x, grid_y):
        grid_bounds.extend([grid_x.min(), grid_x.max(), grid_y.min(), grid_y.max()])
        return ["accept" if value > 0 else None for value in grid_y]

    batches = iter(split_outcomes(generate_outcomes(3000, loss=LOAN_LOSSES, x=x, y=y), 1000))
    page = render_report(tmp_path, batches, [("x", 0.75), ("y", 0.25)], Regions("x", "y", decide_actions), by="x")
    assert extract_section_titles(page) == [
        "Learning curve",
        "Decision regions",
        "Characteristics that matter",
        "Confusion",
        "Calibration",
        "Error against reject rate",
        "Mean loss",
        "Patterns",
        "Actions",
        "Split by x",
    ]
    assert grid_bounds == pytest.approx([9.5, 20.5, -1.1, 1.1], abs=0.2)
    assert extract_figure_texts(page)["The action at each pair of values"][-3:] == ["bad", "good", "accept"]


def test_page_values_match_worked_example(tmp_path):
    posterior = [0.9, 0.1]
    rows = [
        ("good", "accept", posterior),
        ("good", "review", posterior),
        ("bad", "accept", posterior),
        ("bad", None, None),
    ]
    page = render_report(tmp_path, [build_outcomes(rows, loss=LOAN_LOSSES)])
    assert "<dt>Accuracy</dt><dd>50.0%</dd>" in page
    assert '<dt>Mean loss</dt><dd>2.575</dd><dd class="detail">always review 0.300</dd>' in page
    texts = extract_figure_texts(page)
    assert {"2.575", "0.300", "0.500", "2.500"} < set(texts["Mean loss of the rule and of constant actions"])
    assert "(no guess)" in texts["Labels against guesses"]
    assert texts["Labels against guesses"][-12::2] == ["2", "0", "0", "1", "0", "1"]


def test_user_supplied_names_are_literal_text_in_figures(tmp_path):
    names = ("<script>", "$x$", "=1+1", "_a&b", "教育", "bell\a")
    outcomes = generate_outcomes(60, names, x=[1.0] * 60, y=[1e18] * 60)
    regions = Regions("x", "y", lambda grid_x, _: [None] * len(grid_x))
    texts = extract_figure_texts(render_report(tmp_path, [outcomes], [(name, 0.1) for name in names], regions))
    for description in ("Labels against guesses", "Shares of the evidence", "The action at each pair of values"):
        assert {*names[:-1], r"bell\x07"} < set(texts[description])


def test_page_size_is_bounded_with_1000_patterns(tmp_path):
    page = render_report(tmp_path, [generate_outcomes(500, generate_pattern_names(1000))])
    assert "The 30 commonest of 1,000 patterns" in page
    assert len(page) < 600_000


@pytest.mark.parametrize(
    ("batches", "expected_titles"),
    [([], ["Nothing to score"]), ([generate_outcomes(50, labelled_fraction=0)], ["Nothing to score", "Actions"])],
)
def test_run_without_labels_renders_nothing_to_score_section(tmp_path, batches, expected_titles):
    page = render_report(tmp_path, batches, regions=Regions("x", "y", lambda *_: []))
    assert extract_section_titles(page) == expected_titles


def test_page_for_one_undecided_input_is_deterministic(tmp_path):
    batches = [build_outcomes([("good", None, None)], patterns=("good",))]
    assert render_report(tmp_path, batches) == render_report(tmp_path, batches)


def test_returned_metrics_equal_those_of_measure(tmp_path):
    options = {"stretches": [generate_outcomes(50, labelled_fraction=0)], "window": 7}
    metrics = write_run_report(tmp_path / "r.html", title="", facts={}, importance=[], regions=None, **options)
    assert metrics == measure(**options)


def test_unwritable_path_raises_storage_error_with_the_path(tmp_path):
    with pytest.raises(StorageError, match="absent"):
        write_run_report(tmp_path / "absent/r", title="", facts={}, stretches=[], importance=[], regions=None)
