"""The code blocks in the documentation of models run, every key is documented, and the named files exist."""

import re
import tomllib

import numpy as np
import pytest

from model.streams import REPOSITORY_ROOT, generate_mixed_events, run_model
from postprob.model.characteristics import KINDS
from postprob.model.knowledge import KnownValue
from postprob.model.schema import CombinerSettings, DecisionSettings, Model


def read_page(name):
    return (REPOSITORY_ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["model-files", "plugins"])
def test_every_code_block_runs(name):
    loans = generate_mixed_events(0, 60).drop_columns("label").rename_columns({"colour": "purpose"})
    namespace = {}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", read_page(name)):
        if language == "python":
            exec(block, namespace)
        else:
            model = tomllib.loads(block)
            labelled_loans = loans.append_column(model.get("label", "label"), [np.tile(["good", "bad"], 30)])
            assert run_model(labelled_loans, model).labelled == 60


def test_every_model_key_is_documented():
    table_classes = (Model, CombinerSettings, DecisionSettings, KnownValue, *KINDS.values())
    keys = {key for table_class in table_classes for key in table_class.model_fields}
    code_spans = re.findall(r"`+([^`]+)`+", read_page("model-files"))
    undocumented_keys = keys - set(re.findall(r"\w+", " ".join(code_spans)))
    assert not undocumented_keys, f"Describe these keys in docs/model-files.md: {sorted(undocumented_keys)}"


def test_files_named_in_theory_page_exist():
    roots = (
        REPOSITORY_ROOT,
        REPOSITORY_ROOT / "actors" / "postprob_actors",
        REPOSITORY_ROOT / "tests" / "model",
        REPOSITORY_ROOT / "examples",
    )
    for name in re.findall(r"`([\w/]+\.(?:py|toml))`", read_page("theory")):
        assert any((root / name).exists() for root in roots), name
