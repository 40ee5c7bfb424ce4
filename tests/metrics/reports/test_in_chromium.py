"""The run report as Chromium renders it, with HTML, script and formula syntax in every user-supplied string."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest

from metrics.synthetic import generate_outcomes
from postprob.metrics.reports import Regions, write_run_report

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM_PATH is None, reason="Chromium is not on PATH")

MARKUP_STRINGS = (
    "</title><script>top.scriptExecuted = true</script>",
    '"><img src="absent.png" onerror="top.scriptExecuted = true">',
    "$x$",
    "=1+1",
)

# The report has no script of its own, so a wrapper page loads it in an iframe and dumps its state as JSON.
INSPECTOR_HTML = """<!doctype html>
<iframe src="report.html" width="1200" height="800"></iframe><pre></pre>
<script>
onload = () => {
  const page = frames[0].document;
  const elements = [...page.querySelectorAll("*")];
  document.querySelector("pre").textContent = JSON.stringify({
    scriptExecuted: window.scriptExecuted === true,
    title: page.title,
    text: page.body.innerText,
    tags: elements.map(element => element.localName),
    attributes: elements.flatMap(element => element.getAttributeNames()),
    images: [...page.images].map(image => [image.src.split(",")[0], image.naturalWidth, image.width]),
    styles: [...page.styleSheets].flatMap(sheet => [...sheet.cssRules].map(rule => rule.cssText)).join(),
    fetchedUrls: frames[0].performance.getEntriesByType("resource").map(entry => entry.name),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""

CHROMIUM_FLAGS = [
    "--headless",
    "--allow-file-access-from-files",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]


@pytest.fixture(scope="module")
def page_state(tmp_path_factory):
    """The state of the rendered report, as `INSPECTOR_HTML` collects it."""
    directory = tmp_path_factory.mktemp("report")
    x, y = np.random.default_rng(0).normal(size=(2, 400))
    loss = dict(zip(MARKUP_STRINGS, 1 - np.eye(4), strict=True))
    group_column = MARKUP_STRINGS[1]
    outcomes = generate_outcomes(400, MARKUP_STRINGS, loss=loss, x=x, y=y, **{group_column: MARKUP_STRINGS * 100})
    write_run_report(
        directory / "report.html",
        title=MARKUP_STRINGS[0],
        facts={text: text for text in MARKUP_STRINGS},
        stretches=[outcomes],
        importance=[(text, 0.25) for text in MARKUP_STRINGS],
        regions=Regions("x", "y", lambda grid_x, _: [MARKUP_STRINGS[int(value > 0)] for value in grid_x]),
        by=group_column,
    )
    inspector_path = directory / "inspector.html"
    inspector_path.write_text(INSPECTOR_HTML)
    profile_flag = f"--user-data-dir={directory / 'profile'}"
    command = [CHROMIUM_PATH, *CHROMIUM_FLAGS, profile_flag, "--dump-dom", inspector_path.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))


def test_all_figures_load_without_horizontal_overflow(page_state):
    assert len(page_state["images"]) == 7
    assert all(natural_width > 0 and rendered_width > 400 for _, natural_width, rendered_width in page_state["images"])
    assert page_state["overflow"] == 0


def test_user_supplied_text_is_displayed_and_not_executed(page_state):
    assert not page_state["scriptExecuted"]
    assert "script" not in page_state["tags"]
    assert page_state["title"] == MARKUP_STRINGS[0]
    assert all(text in page_state["text"] for text in MARKUP_STRINGS)


def test_page_references_no_external_resource(page_state):
    assert page_state["fetchedUrls"] == []
    assert {source for source, _, _ in page_state["images"]} == {"data:image/svg+xml;base64"}
    assert page_state["attributes"].count("src") == len(page_state["images"])
    allowed_attributes = {"alt", "charset", "class", "content", "http-equiv", "lang", "name", "scope", "src", "style"}
    assert set(page_state["attributes"]) <= allowed_attributes
    assert "--accent" in page_state["styles"]
    assert not re.search(r"url\(|@import", page_state["styles"])
