"""Generated events, model builders and result accessors for the tests of the model."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, settings

import postprob
from postprob.model.characteristics import KINDS

REPOSITORY_ROOT = Path(__file__).parents[2]
DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data"
requires_public_data = pytest.mark.skipif(
    not DATA_DIRECTORY.is_dir(), reason="needs the public data sets in ../shared/data"
)


def use_fixed_examples(example_count):
    """Make Hypothesis generate the same examples on every run, and skip shrinking, which would take minutes."""
    return settings(
        max_examples=example_count,
        phases=[Phase.generate],
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def run_model(events, model, **options):
    return postprob.run(pa.table(events), model, **options)


def get_posterior_matrix(decisions, patterns=None):
    """Return a row for each decision and a column for each of `patterns`, by default all in sorted order. Null is 0."""
    if patterns:
        column_names = [f"p_{pattern}" for pattern in patterns]
    else:
        column_names = sorted(name for name in decisions.column_names if name.startswith("p_"))
    return np.column_stack([decisions[name].fill_null(0).to_numpy() for name in column_names])


def list_actions_and_posteriors(decisions):
    """Return (action, posterior) for each row of a decision table, without the patterns of probability 0."""
    return [
        (row["decision"], {key.removeprefix("p_"): cell for key, cell in row.items() if key.startswith("p_") and cell})
        for row in decisions.to_pylist()
    ]


def get_action_and_posterior(decision):
    """Return (action, posterior) for one `Decision`, in the form of `list_actions_and_posteriors`."""
    return decision.action, {pattern: probability for pattern, probability in decision.posterior.items() if probability}


def compute_accuracy(decisions):
    return np.mean([row["decision"] == row["label"] for row in decisions.select(["label", "decision"]).to_pylist()])


def compute_second_half_accuracy(decisions):
    """Return the accuracy on the second half of the decisions."""
    return compute_accuracy(decisions[len(decisions) // 2 :])


def build_product_model(*characteristics, **model_keys):
    return {"characteristic": list(characteristics), "combiner": {"kind": "product"}} | model_keys


def generate_mixed_events(seed, row_count=300):
    """Generate every kind of column, with missing values and labels. The pattern "c" is only in the second half."""
    rng = np.random.default_rng(seed)
    row_indices = np.arange(row_count)
    patterns = np.where(row_indices < row_count // 2, rng.integers(2, size=row_count), rng.integers(3, size=row_count))
    noisy_patterns = np.where(rng.random(row_count) < 0.7, patterns, rng.integers(3, size=row_count))

    def draw_null_mask():
        return (rng.random(row_count) < 0.1) & (row_indices > 0)

    return pa.table(
        {
            "colour": pa.array(np.array(["red", "green", "blue"])[noisy_patterns], mask=draw_null_mask()),
            "customer": [f"c{number}" for number in rng.integers(40, size=row_count)],
            "serial": [f"s{number}" for number in rng.integers(row_count, size=row_count)],
            "length": pa.array(rng.normal(patterns, 1), mask=draw_null_mask()),
            "width": rng.normal(noisy_patterns, 2).round(),
            "when": pa.array((row_indices * 86_400 + noisy_patterns * 3600).astype("M8[s]"), mask=draw_null_mask()),
            "note": [f"a {('small', 'large', 'odd')[index]} one, lot {rng.integers(9)}" for index in noisy_patterns],
            "bag": [json.dumps({f"key {index}": 1, "row parity": row % 2}) for row, index in enumerate(noisy_patterns)],
            "picture": pa.FixedSizeListArray.from_arrays(rng.normal(np.repeat(noisy_patterns, 16), 3), 16),
            "sound": [np.sin(np.arange(rng.integers(40, 90)) * (index + 1.2) / 2) for index in noisy_patterns],
            "label": pa.array(np.array(["a", "b", "c"])[patterns], mask=draw_null_mask()),
        }
    )


MIXED_COLUMN_KINDS = {
    "colour": "category",
    "customer": "category",
    "serial": "category",
    "note": "text",
    "bag": "sparse",
    "width": "number",
}
CHARACTERISTIC_VARIANTS = {
    "category": {"kind": "category", "column": "colour"},
    "short memory": {"kind": "category", "column": "customer", "memory": 3},
    "many values": {"kind": "category", "column": "serial"},
    "ranks": {"kind": "number", "column": "length"},
    "edges": {"kind": "number", "column": "width", "edges": [0, 1, 2]},
    "time": {"kind": "time", "column": "when", "part": "hour"},
    "words": {"kind": "words", "column": "note", "buckets": 8},
    "joint": {"kind": "joint", "of": ["colour", "length"], "levels": 3, "shifted": True},
    "last label": {"kind": "earlier"},
    "keyed label": {"kind": "earlier", "key": "customer", "lag": 2},
    "earlier input": {"kind": "earlier", "of": "length", "levels": 4},
    "difference": {"kind": "difference", "of": "length", "key": "colour", "levels": 4},
    "run of labels": {"kind": "run"},
    "run of inputs": {"kind": "run", "of": "colour", "key": "customer"},
    "waveform": {"kind": "waveform", "column": "sound", "slices": 2, "bands": 3, "frame": 16, "levels": 4},
    **{
        use: {"kind": "image", "column": "picture", "shape": [4, 4], "use": use, "levels": 2, "tuples": 4, "size": 3}
        for use in ("cells", "projections", "tuples")
    },
    "zones": {"kind": "image", "column": "picture", "shape": [4, 4], "use": "zones", "zones": [2, 2]},
    **{
        covariance: {"kind": "gaussian", "name": covariance, "columns": ["length", "width"], "covariance": covariance}
        for covariance in ("spherical", "diagonal", "shared", "per-pattern")
    },
}
"""Tables over `generate_mixed_events` that exercise the kinds' options. A new kind needs only its own `example`."""
EXAMPLE_BY_KIND = {kind: list(kind_class.example) for kind, kind_class in sorted(KINDS.items())}


def build_all_variants_model(combiner_kind, partition_count=1, **model_keys):
    """Build a model for `generate_mixed_events` with all of `CHARACTERISTIC_VARIANTS`, and a table of every kind."""
    tables = [
        table | {"partitions": partition_count} if table["kind"] == "category" else table
        for table in CHARACTERISTIC_VARIANTS.values()
    ]
    for kind, example in EXAMPLE_BY_KIND.items():
        if all(table["kind"] != kind for table in tables):
            tables += [{"name": f"example {index} of {kind}"} | table for index, table in enumerate(example)]
    return {"columns": MIXED_COLUMN_KINDS, "characteristic": tables, "combiner": {"kind": combiner_kind}} | model_keys


product_of = build_product_model
