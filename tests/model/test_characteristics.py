"""Which inputs each kind of characteristic gives the same code, and which it distinguishes."""

import subprocess
import sys
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

import postprob
from model.streams import (
    CHARACTERISTIC_VARIANTS,
    build_product_model,
    compute_second_half_accuracy,
    generate_mixed_events,
    list_actions_and_posteriors,
    run_model,
)
from postprob.model.characteristics import KINDS

SIGN_KIND_SOURCE = """
from typing import Literal

from postprob.model.characteristics.base import CountedKind
from postprob.model.planning_context import Bins


class Sign(CountedKind):
    column_kind = "number"

    kind: Literal["sign"]
    column: str

    def list_dependencies(self):
        return [self.column]

    def plan_parts(self, context):
        return [context.create_binned_part(context.add_column_value(self.column, "number"), Bins(edges=(0.0,)))]
"""


def find_first_equal_codes(tables, events):
    """Return, for each input, the index of the first input that had the same code.

    Each input is labelled with its index, so a posterior lists the earlier inputs with that code. A new code gives
    the pattern frequencies, which list all earlier inputs. To distinguish these, the first two codes must differ.
    """
    row_count = len(next(iter(events.values())))
    model = {"preset": "richards", "characteristic": tables if isinstance(tables, list) else [tables]}
    results = list_actions_and_posteriors(run_model(events | {"label": list(range(row_count))}, model).decisions)
    return [min(map(int, posterior)) if 0 < len(posterior) < t else t for t, (_, posterior) in enumerate(results)]


@pytest.mark.parametrize("kind", sorted(KINDS))
def test_example_of_each_kind_passes_check_characteristic(kind):
    kind_class = KINDS[kind]
    assert any(table.get("kind") == kind for table in kind_class.example), (
        f'{kind_class.__module__}.{kind_class.__name__} needs `example = [{{"kind": "{kind}", ...}}]`. '
        "`Characteristic.example` lists the columns that it may read."
    )
    postprob.check_characteristic(kind_class.example, generate_mixed_events(0, 200))


@pytest.mark.parametrize("kind", sorted(KINDS))
def test_example_of_each_kind_gives_evidence_that_depends_on_the_input(kind, tmp_path):
    *dependencies, table = KINDS[kind].example
    model = build_product_model(*(other | {"count": False} for other in dependencies), table)
    run_model(generate_mixed_events(0, 120), model, out=tmp_path / "run")
    explanations = [postprob.explain(tmp_path / "run", t).characteristics for t in range(100, 120, 4)]
    assert all(share.name and share.value for shares in explanations for share in shares)
    assert any(value for shares in explanations for share in shares for value in share.share.values())
    assert len({frozenset(share.value for share in shares) for shares in explanations}) > 1
    # The counts of a constant code would include nearly every label so far.
    totals = [sum(share.counts.values()) for shares in explanations for share in shares if share.counts]
    assert not totals or min(totals) < 60


@pytest.mark.parametrize("name", CHARACTERISTIC_VARIANTS)
def test_each_variant_passes_check_characteristic(name):
    postprob.check_characteristic(CHARACTERISTIC_VARIANTS[name], generate_mixed_events(0, 120))


def test_one_new_module_adds_a_kind(tmp_path):
    (tmp_path / "sign.py").write_text(SIGN_KIND_SOURCE)
    # The script makes discovery search tmp_path as well, so that the test does not write into the package.
    script = f"""
import importlib.util, sys
spec = importlib.util.find_spec("postprob.model.characteristics")
spec.submodule_search_locations.append({str(tmp_path)!r})
sys.modules[spec.name] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)

import postprob
rows = [{{"x": x, "label": "ab"[x > 0]}} for x in (-1, 2, -3, 4)]
postprob.run(rows, {{"preset": "bayes", "characteristic": [{{"kind": "sign", "column": "x"}}]}}, out="run")
explanation = postprob.explain("run", 3)
print(explanation.decision, explanation.characteristics[0].name, explanation.characteristics[0].value, sep="; ")
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.stdout.strip() == "b; sign of x; x = 4 (from 0)", process.stderr


def test_trees_learn_from_columns_that_are_declared_late():
    model = build_product_model({"kind": "joint", "of": ["x", "y"], "count": False}, {"kind": "trees"})
    with postprob.Recognizer(model) as recognizer:
        for label in "ab" * 10:
            recognizer.learn({"x": None, "y": None}, label)
        for x, y in ["pp", "pq", "qp", "qq"] * 25:
            recognizer.learn({"x": x, "y": y}, "a" if x == y else "b")
        assert [recognizer.predict({"x": "p", "y": y}).action for y in "pq"] == ["a", "b"]


def test_edge_belongs_to_the_upper_bin():
    table = {"kind": "number", "column": "x", "edges": [0, 10]}
    assert find_first_equal_codes(table, {"x": [-1, 5, 0, 9.9, 10, 99, -0.1]}) == [0, 1, 1, 1, 4, 4, 0]


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("minute", [0, 1, 0, 3, 1]),
        ("hour", [0, 1, 1, 0, 4]),
        ("weekday", [0, 1, 0, 3, 1]),
        ("day", [0, 1, 2, 1, 1]),
        ("month", [0, 1, 0, 3, 1]),
        ("year", [0, 1, 0, 0, 1]),
        ("date", [0, 1, 2, 3, 1]),
    ],
)
def test_time_code_is_the_selected_calendar_field(part, expected):
    timestamps = ["2024-02-29 08:15", "1969-12-31 23:59", "2024-02-01 23:15", "2024-03-31 08:00", "1969-12-31 00:59"]
    events = {"x": [datetime.fromisoformat(timestamp) for timestamp in timestamps]}
    assert find_first_equal_codes({"kind": "time", "column": "x", "part": part}, events) == expected


def test_joint_has_a_code_for_each_ordered_combination():
    assert find_first_equal_codes({"kind": "joint", "of": ["x", "y"]}, {"x": list("ababa"), "y": list("baaab")}) == [
        0,
        1,
        2,
        1,
        0,
    ]


def test_earlier_value_is_tracked_per_key():
    events = {"user": list("pqpqpq"), "x": list("abbacc")}  # The user's previous x: none, none, a, b, b, a.
    assert find_first_equal_codes({"kind": "earlier", "of": "x", "key": "user"}, events)[2:] == [2, 3, 3, 2]


def test_difference_uses_the_value_lag_inputs_earlier():
    table = {"kind": "difference", "of": "x", "lag": 2, "edges": [0, 2]}
    assert find_first_equal_codes(table, {"x": [5, 5, 6, 4, 9, 5, 8]})[2:] == [
        2,
        3,
        4,
        2,
        3,
    ]  # Differences: 1, -1, 3, 1, -1.


def test_run_length_includes_the_current_input():
    assert find_first_equal_codes({"kind": "run", "of": "x"}, {"x": list("aaabbc")}) == [0, 1, 2, 0, 1, 0]


def test_label_sequence_is_predicted_without_input_columns():
    tables = {"kind": "earlier", "name": "last", "count": False}, {"kind": "run", "name": "run", "count": False}
    model = build_product_model(*tables, {"kind": "joint", "of": ["last", "run"]})
    assert compute_second_half_accuracy(run_model({"label": list("aaabb") * 40}, model).decisions) == 1


def test_earlier_label_is_tracked_per_key():
    customers = np.random.default_rng(0).integers(20, size=1000)
    events = {"customer": customers.astype(str), "label": customers % 2}
    keyed = run_model(events, build_product_model({"kind": "earlier", "key": "customer"})).decisions
    unkeyed = run_model(events, build_product_model({"kind": "earlier"})).decisions
    assert compute_second_half_accuracy(keyed) == 1
    assert compute_second_half_accuracy(unkeyed) < 0.6


def test_short_memory_decays_old_counts_geometrically():
    events = {"x": ["same"] * 400, "label": ["old"] * 300 + ["new"] * 100}
    model = {"preset": "richards", "characteristic": [{"kind": "category", "column": "x", "memory": 8}]}
    posterior = list_actions_and_posteriors(run_model(events, model).decisions)[310][1]
    assert posterior["old"] == pytest.approx((8 / 9) ** 10, abs=1e-6)


def test_words_ignore_case_order_and_unseen_words():
    with postprob.Recognizer(build_product_model({"kind": "words", "column": "x"})) as recognizer:
        recognizer.learn({"x": "Cheap pills, cheap!"}, "spam")
        recognizer.learn({"x": "Straße closed"}, "ham")
        assert recognizer.predict({"x": "unheard-of PILLS"}).action == "spam"
        assert recognizer.predict({"x": "STRASSE"}).action == "ham"
        assert recognizer.predict({"x": "pills cheap"}) == recognizer.predict({"x": "cheap pills"})


@pytest.mark.parametrize(
    ("image_keys", "expected_count"),
    [({}, 24), ({"use": "zones", "zones": [1, 2, 2]}, 4), ({"use": "projections"}, 9), ({"use": "tuples"}, 32)],
)
def test_image_reads_three_dimensional_array_from_npz(tmp_path, image_keys, expected_count):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    cubes = rng.normal(size=(400, 2, 3, 4))
    cubes[:, :, :2, :2] += 3 * labels[:, None, None, None]
    np.savez(tmp_path / "cubes.npz", cube=cubes, label=labels)
    summary = postprob.run(
        tmp_path / "cubes.npz", build_product_model({"kind": "image", "column": "cube", "levels": 2} | image_keys)
    )
    assert summary.characteristics == expected_count
    assert summary.accuracy > 0.9


def test_zones_and_projections_sum_their_cells():
    images = pa.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0.5, 0.5]], pa.list_(pa.float64(), 4))
    image = {"kind": "image", "name": "rows", "column": "x", "shape": [2, 2], "edges": [1], "count": False}
    tables = [image | {"use": "zones", "zones": [2, 1]}, {"kind": "joint", "of": ["rows"]}]
    assert find_first_equal_codes(tables, {"x": images}) == [0, 1, 0, 1]
    tables[0] = image | {"use": "projections"}
    assert find_first_equal_codes(tables, {"x": images}) == [0, 1, 2, 3]


def test_image_cells_can_be_category_columns():
    board = {"kind": "image", "columns": ["x", "y"], "use": "tuples", "tuples": 1, "size": 2}
    assert find_first_equal_codes(board, {"x": list("oxoo"), "y": list("oxxo")}) == [0, 1, 2, 0]
