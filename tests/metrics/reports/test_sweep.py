"""`write_sweep_report`: the sections, values and escaping of the page."""

import re
from dataclasses import replace

import pytest

from metrics.reports.page_parsing import extract_figure_texts, extract_section_titles
from postprob.metrics.reports.sweep import write_sweep_report
from postprob.metrics.results import RankingEntry

TOP_ENTRY = RankingEntry(
    name="auto",
    rank=1,
    mean=0.85,
    difference=None,
    interval=None,
    scores={"iris": 0.9, "wine": 0.8},
    trials=2,
    failed=0,
    seconds=1.0,
)
SECOND_ENTRY = replace(
    TOP_ENTRY, name="bayes", rank=2, mean=0.8, difference=-0.05, interval=(-0.2, 0.1), scores={"iris": 0.7, "wine": 0.9}
)


def render_report(directory, ranking, *, title="Sweep", metric="accuracy", failures=None):
    """Write a sweep report into `directory`, and return its HTML."""
    path = directory / "comparison.html"
    write_sweep_report(path, title=title, metric=metric, ranking=ranking, failures=failures or {})
    return path.read_text("utf-8")


@pytest.mark.parametrize(
    ("metric", "expected_interval", "expected_best_scores"),
    [("accuracy", "-20.00% to +10.00%", ["90.0%", "90.0%"]), ("log_loss", "-0.2000 to +0.1000", ["0.800", "0.700"])],
)
def test_metric_determines_number_format_and_best_score(tmp_path, metric, expected_interval, expected_best_scores):
    page = render_report(tmp_path, [TOP_ENTRY, SECOND_ENTRY], metric=metric)
    assert extract_section_titles(page) == ["Ranking", "Difference from auto", "By data set"]
    assert f"<td>{expected_interval}</td>" in page
    assert re.findall("<strong>(.*?)</strong>", page) == expected_best_scores


def test_sweep_without_scores_renders_only_ranking_and_failures(tmp_path):
    failed_entry = replace(TOP_ENTRY, rank=None, mean=None, scores={}, failed=2)
    page = render_report(tmp_path, [failed_entry], failures={"auto on iris": "out of memory"})
    assert extract_section_titles(page) == ["Ranking", "Failed trials"]
    assert "<td>2 of 2</td>" in page


def test_user_supplied_text_is_escaped_once_in_page_and_figure(tmp_path):
    text = "<b>{{ 1 + 1 }} $x$ &\a"
    ranking = [replace(entry, name=text, scores={text: 0.5}) for entry in (TOP_ENTRY, SECOND_ENTRY)]
    page = render_report(tmp_path, ranking, title=text, failures={text: text})
    # The title occurs twice, the model names five times, the data set once and the failure twice.
    assert page.count(r"&lt;b&gt;{{ 1 + 1 }} $x$ &amp;\x07") == 10
    assert "<b>" not in page
    assert r"<b>{{ 1 + 1 }} $x$ &\x07" in extract_figure_texts(page)["Each model's difference from the first"]
