"""An invalid model raises an error that gives the key and the remedy, and never any other exception."""

import copy
import re
import tomllib
from contextlib import suppress
from functools import reduce
from operator import getitem

import pytest
from hypothesis import given
from hypothesis import strategies as st

import postprob
from model.streams import (
    CHARACTERISTIC_VARIANTS,
    EXAMPLE_BY_KIND,
    REPOSITORY_ROOT,
    build_product_model,
    generate_mixed_events,
    list_actions_and_posteriors,
    use_fixed_examples,
)
from postprob import InputError, ModelError, Recognizer
from postprob.model.configuration import ModelConfiguration
from postprob.model.loading import parse_model, read_model_source

COLOUR_TOML = '[[characteristic]]\nkind = "category"\ncolumn = "colour"\n'
KNOWN_TOML = COLOUR_TOML + '[[characteristic.known]]\nvalue = "red"\n'
GAUSSIAN_TOML = '[[characteristic]]\nkind = "gaussian"\ncolumns = ["length"]\n'
IMAGE_TOML = '[[characteristic]]\nkind = "image"\ncolumn = "picture"\n'


def format_characteristics(*tables):
    """Return TOML with an inline `characteristic` table for each string of key-value pairs."""
    inline_tables = ", ".join(f"{{ {table} }}" for table in tables)
    return f"characteristic = [{inline_tables}]"


INVALID_MODELS = [
    ("label = ", "not TOML", "Correct the file"),
    ('lable = "x"', "lable is not a key", "label"),
    ('preset = "bayse"', "preset cannot be 'bayse'", "'bayes'"),
    ('memory = "lots"', 'memory is "lots"', "64MB"),
    ("memory = 5", "memory cannot be 5", "65536"),
    ('time = "when"', "only one of time and known_at", "both columns"),
    ('[combiner]\nlabel = "x"', "combiner.label is not a key", "above the first"),
    ("combiner = 5", "combiner cannot be 5", "a table"),
    ('[characteristic]\nkind = "category"', "characteristic is one table", "double brackets"),
    (format_characteristics('column = "colour"'), "characteristic[1].kind is missing", "category"),
    (format_characteristics('kind = "catgory", column = "colour"'), "characteristic[1].kind: there is no", "category"),
    (format_characteristics('kind = "jiont"'), 'no characteristic of the kind "jiont"', "joint"),
    (format_characteristics('kind = "category"'), "characteristic[1].column is missing", "Add it"),
    (COLOUR_TOML + COLOUR_TOML.replace("column", "colum"), "characteristic[2].colum is not a key", "column"),
    (COLOUR_TOML + COLOUR_TOML, 'two characteristics are called "colour"', "name"),
    (COLOUR_TOML + "values = 0", "characteristic[1].values cannot be 0", "greater than or equal to 1"),
    (
        format_characteristics('kind = "number", column = "width", edges = [2, 1]'),
        "characteristic[1].edges are not strictly increasing",
        "lowest",
    ),
    (
        format_characteristics('kind = "number", column = "width", edges = [nan]'),
        "characteristic[1].edges[1] cannot be nan",
        "finite",
    ),
    (
        format_characteristics('kind = "time", column = "when", part = "week"'),
        "characteristic[1].part cannot be",
        "'weekday'",
    ),
    (format_characteristics('kind = "category", column = "Label"'), "named under label", '"earlier"'),
    (format_characteristics('kind = "difference", of = "colour"'), 'needs numbers, and "colour"', '"earlier"'),
    (format_characteristics('kind = "waveform", column = "colour"'), '"colour" to be of the kind array', "[columns]"),
    (
        format_characteristics('kind = "joint", of = ["last"]', 'kind = "earlier", name = "last"'),
        'depend on "last"',
        "above it",
    ),
    (format_characteristics('kind = "joint", of = ["when", "colour"]'), 'cannot use "when" directly', 'kind "time"'),
    (format_characteristics('kind = "trees"'), "trees test the values of other", "Add a characteristic"),
    (IMAGE_TOML + "shape = [5, 5]", "shape that does not fit", "shape = "),
    (IMAGE_TOML + "zones = [2]", "characteristic[1] has zones", 'use = "zones"'),
    (KNOWN_TOML + "probabilities = { a = 0.5, b = 0.4 }", "known[1].probabilities sum to 0.9", "every pattern"),
    (KNOWN_TOML + "probabilities = {}", "known[1].probabilities is empty", "each pattern"),
    (KNOWN_TOML + "probabilites = { a = 1 }", "known[1].probabilites is not a key", "probabilities"),
    ('patterns = ["a", "b"]\n' + KNOWN_TOML + "probabilities = { a = 1 }", 'no entry for the pattern "b"', "a, b"),
    (KNOWN_TOML, "known[1] needs exactly one of", "Keep one"),
    (KNOWN_TOML + "range = { a = [0, 0.2], b = [0, 0.2] }", "known[1] has ranges", "sum to 1"),
    (KNOWN_TOML + "likelihoods = { a = 1 }\nweight = 3", "known[1] has a misplaced weight", "beside probabilities"),
    (COLOUR_TOML + 'values = ["red"]\nknown = [{ value = "rde", likelihoods = { a = 1 } }]', "known for 'rde'", "red"),
    (GAUSSIAN_TOML + "given.a = { mean = 0, variance = -1 }", "given.a is not a Gaussian", "positive variance"),
    (GAUSSIAN_TOML + "given.a = { mean = 0, varaince = 1 }", "given.a.varaince is not a key", "variance"),
    (GAUSSIAN_TOML.replace("length", "colour"), 'needs numbers, and "colour"', "[columns]"),
    ('[combiner]\nkind = "prodcut"', 'no combiner of the kind "prodcut"', "product"),
    (COLOUR_TOML + "[combiner]\nweights = { color = 2 }", "combiner.weights.color names no", "colour"),
    ('preset = "bayes"\n[combiner]\nweights = { color = 2 }', "combiner.weights.color names no", "colour"),
    (COLOUR_TOML + "[combiner]\nweights = { colour = -1 }", "combiner.weights.colour cannot be -1", "equal to 0"),
    (
        COLOUR_TOML + '[combiner]\nkind = "learned"\nweights = { colour = 2 }',
        "combiner.weights cannot be used",
        "product",
    ),
    ("[combiner]\nsettings = { rate = 2 }", "combiner.settings cannot be used", "your own"),
    (
        "[decision.loss]\nx = { a = 0, b = 1 }\ny = { a = 1 }",
        'decision.loss.y has no entry for the pattern "b"',
        "a, b",
    ),
    ('[decision.loss]\nx = { 1 = 0, "1.0" = 1 }', "decision.loss.x has two spellings", "Keep one"),
    ("[decision]\nloss.x.a = 0\nvalue.x.a = 0", "decision has both loss and value", "Keep one"),
    ("[decision]\nloss.x.a = 0\nreject_below = 0.5", 'decision.reject is "reject", which has no loss', "Add a row"),
    ('[decision]\nreject = "ask"', "never chosen", "reject_below"),
    ('[decision]\nloss.x.a = 0\nfirst = { labels = 5, action = "y" }', "decision.first.action", "Add a row"),
    ("[decision]\nminimax = true", "needs the patterns", "patterns = "),
    ('patterns = [1, 2]\n[decision]\nlikelihood_ratio = { pattern = "3", threshold = 1 }', ".pattern cannot", "1, 2"),
]


@pytest.mark.parametrize(
    ("text", "problem", "remedy"), INVALID_MODELS, ids=[problem for _, problem, _ in INVALID_MODELS]
)
def test_error_gives_file_key_and_remedy(tmp_path, text, problem, remedy):
    path = tmp_path / "model.toml"
    path.write_text(text)
    with pytest.raises(ModelError) as raised:
        postprob.run(generate_mixed_events(0, 20), path)
    assert raised.value.problem.startswith(str(path))
    assert problem in raised.value.problem
    assert remedy in raised.value.remedy


@pytest.mark.parametrize("priors", [(0.9111, 0.08, 0.01), (0.01, 0.12, 0.8711)])
def test_priors_at_the_tolerance_are_accepted_under_every_python(priors):
    # The built-in `sum` accepts the first only before Python 3.12, and the second only since.
    table = dict(zip("abc", priors, strict=True))
    assert parse_model({"priors": table}).priors == table


@pytest.mark.parametrize("highs", [(0.929999999, 0.05, 0.02), (0.01, 0.249999999, 0.74)])
def test_ranges_at_the_tolerance_are_accepted_under_every_python(highs):
    # The built-in `sum` accepts the first only before Python 3.12, and the second only since.
    ranges = {pattern: (0, high) for pattern, high in zip("abc", highs, strict=True)}
    table = {"kind": "category", "column": "colour", "known": [{"value": "red", "range": ranges}]}
    assert parse_model(build_product_model(table)).characteristic[0].known[0].range == ranges


def test_priors_beyond_the_tolerance_are_rejected():
    with pytest.raises(ModelError, match="not 1"):
        parse_model({"priors": {"a": 0.5, "b": 0.501100001}})


@pytest.mark.parametrize("model", ["bayse", "nowhere.toml", 5])
def test_invalid_model_source_error_lists_the_presets(model):
    with pytest.raises(ModelError, match="auto, bayes, richards"):
        Recognizer(model)


MODELS_WITH_MISSPELT_COLUMN = [
    build_product_model({"kind": "category", "column": "color"}),
    build_product_model({"kind": "joint", "of": ["length", "color"]}),
    build_product_model({"kind": "earlier", "key": "color"}),
    {"preset": "bayes", "ignore": ["color"]},
    {"preset": "bayes", "audit": ["color"]},
    {"preset": "bayes", "columns": {"color": "category"}},
]


@pytest.mark.parametrize("model", MODELS_WITH_MISSPELT_COLUMN)
def test_misspelt_column_is_rejected_in_table_and_dict(model):
    with pytest.raises(InputError, match=r'(?s)"color".*colour'):
        postprob.run(generate_mixed_events(0, 20), model)
    row = {"colour": "red", "length": 3}
    with Recognizer(model) as recognizer:
        for call in (recognizer.predict, recognizer.decide, lambda row: recognizer.learn(row, "a")):
            with pytest.raises(ModelError, match=r'(?s)"color".*"colour"'):
                call(row)
        assert recognizer.decide(row | {"color": None}).t == 0


@pytest.mark.parametrize("absent_name", ["weight", "lsat label"])
def test_column_absent_from_first_dict_gives_warning(absent_name):
    model = build_product_model(
        {"kind": "earlier", "name": "last label"}, {"kind": "joint", "of": ["colour", absent_name]}
    )
    with Recognizer(model) as recognizer, pytest.warns(UserWarning, match=f'"{absent_name}"'):
        recognizer.decide({"colour": "red"})


def test_init_output_equals_default_model_and_runs_when_uncommented():
    table = generate_mixed_events(0, 60).rename_columns({"colour": 'the "colour"\n', "label": "kind of fish"})
    text = postprob.init(table, "kind of fish", ignore=("serial",))
    default_summary = postprob.run(table, label="kind of fish", ignore="serial")
    assert list_actions_and_posteriors(
        postprob.run(table, tomllib.loads(text)).decisions
    ) == list_actions_and_posteriors(default_summary.decisions)
    uncommented_model = tomllib.loads(re.sub(r"(?m)^# (?=\[|\w+ = )", "", text))
    assert postprob.run(table, uncommented_model).mean_loss is not None


def list_key_paths(node, path=()):
    """Yield the path of every value inside the nested dicts and lists of `node`."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from list_key_paths(node[key], (*path, key))


THIRDS = dict.fromkeys("abc", 0.333)
KNOWLEDGE = [
    {"value": "red", "probabilities": THIRDS, "weight": 3},
    {"value": "blue", "range": {pattern: [0, 1] for pattern in "abc"}},
]
GIVEN_GAUSSIANS = {pattern: {"mean": [0, 1], "variance": [[1, 0], [0, 1]]} for pattern in "abc"}
VALID_MODELS = [
    *(build_product_model(table) for table in CHARACTERISTIC_VARIANTS.values()),
    *(build_product_model(*example) for example in EXAMPLE_BY_KIND.values()),
    build_product_model(CHARACTERISTIC_VARIANTS["category"] | {"known": KNOWLEDGE}, priors=THIRDS.copy()),
    build_product_model(CHARACTERISTIC_VARIANTS["shared"] | {"given": GIVEN_GAUSSIANS}),
    {"preset": "bayes", "combiner": {"kind": "sum", "weights": {"colour": THIRDS}}, "memory": "1MB", "delay": 2},
    {"preset": "bayes", "decision": {"loss": {"x": THIRDS}, "minimax": True, "first": {"labels": 2, "action": "x"}}},
]
MODEL_KEYS = sorted({str(path[-1]) for model in VALID_MODELS for path in list_key_paths(model)})
names = st.sampled_from([*MODEL_KEYS, *generate_mixed_events(0, 2).column_names, "", "0"])
scalars = names | st.sampled_from([0, 1, 2, -1, 0.5, 1 << 70, 1e300, float("nan"), True, None])
arbitrary_values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2)
)


@use_fixed_examples(400)
@given(st.sampled_from(VALID_MODELS), st.data())
def test_mutated_model_runs_or_raises_user_error(valid_model, data):
    model = copy.deepcopy(valid_model)
    *path, key = data.draw(st.sampled_from(list(list_key_paths(model))))
    parent = reduce(getitem, path, model)
    removed_value = parent.pop(key)
    if isinstance(parent, dict):
        parent |= data.draw(
            st.dictionaries(st.just(key) | names, st.just(removed_value) | arbitrary_values, max_size=2)
        )
    else:
        parent.extend(data.draw(st.lists(st.just(removed_value) | arbitrary_values, max_size=2)))
    with suppress(ModelError, InputError):
        postprob.run(generate_mixed_events(0, 8), model)


@use_fixed_examples(400)
@given(st.sampled_from(sorted(REPOSITORY_ROOT.glob("examples/*.toml"))), st.data())
def test_mutated_file_gives_plan_or_model_error(tmp_path_factory, example, data):
    text = re.sub(rb"#.*", b"", example.read_bytes())
    start = data.draw(st.integers(0, len(text)))
    length = data.draw(st.integers(0, 30))
    patch = data.draw(st.binary(max_size=3) | st.sampled_from([b"", b"9", b"-", b"x", b"\n", b"[]", b"{}"]))
    path = tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(text[:start] + patch + text[start + length :])
    with suppress(ModelError):
        ModelConfiguration(parse_model(read_model_source(path))).build_plan()
