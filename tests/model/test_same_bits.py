"""No posterior depends on the deployment, the batch size, the CPU or any later event."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import postprob
from model.streams import (
    MIXED_COLUMN_KINDS,
    build_all_variants_model,
    generate_mixed_events,
    get_action_and_posterior,
    list_actions_and_posteriors,
    use_fixed_examples,
)

seeds = st.integers(0, 1000)
combiners = st.sampled_from(["product", "homogeneity", "sum", "learned"])
MINIMAX_KEYS = {"patterns": ["a", "b", "c"], "decision": {"minimax": True, "first": {"labels": 9, "action": "wait"}}}
AUTO_MODEL = {"preset": "auto", "columns": MIXED_COLUMN_KINDS}
models = st.builds(build_all_variants_model, combiners) | st.sampled_from(
    [AUTO_MODEL, build_all_variants_model("product", **MINIMAX_KEYS)]
)
delays = st.sampled_from([0, 0, 1, 30])
deployments = st.fixed_dictionaries(
    {"batch_size": st.sampled_from([1, 3, 17, 100]), "shards": st.integers(1, 5), "extractors": st.integers(1, 3)}
)


def compute_results(table, model, **options):
    return list_actions_and_posteriors(postprob.run(table, model, **options).decisions)


@use_fixed_examples(25)
@given(seeds, models, delays, deployments)
def test_results_are_independent_of_batch_size_shards_and_extractors(seed, model, delay, deployment):
    table = generate_mixed_events(seed, 200)
    results = compute_results(table, model, delay=delay, **deployment)
    assert results == compute_results(table, model, delay=delay, shards=1)


@use_fixed_examples(12)
@given(seeds, combiners, st.integers(2, 9), st.integers(1, 4))
def test_results_are_independent_of_partitions_without_eviction(seed, combiner, partition_count, shards):
    table = generate_mixed_events(seed)
    results = compute_results(table, build_all_variants_model(combiner, partition_count), shards=shards)
    assert results == compute_results(table, build_all_variants_model(combiner))


@use_fixed_examples(12)
@given(seeds, models, st.integers(0, 1), deployments)
def test_eviction_is_independent_of_deployment(seed, model, delay, deployment):
    table = generate_mixed_events(seed, 400)
    default_summary = postprob.run(table, model, delay=delay, memory="200kB")
    deployed_summary = postprob.run(table, model, delay=delay, memory="200kB", **deployment)
    assert default_summary.memory["codes_forgotten"] == deployed_summary.memory["codes_forgotten"] > 0
    assert list_actions_and_posteriors(default_summary.decisions) == list_actions_and_posteriors(
        deployed_summary.decisions
    )


@use_fixed_examples(25)
@given(seeds, models, delays, st.integers(0, 198), st.sampled_from(["64kB", "1GB"]))
def test_decisions_up_to_t_are_independent_of_label_t_and_later_events(seed, model, delay, t, memory):
    table = generate_mixed_events(seed, 200)
    labels = table["label"].to_pylist()
    changed_table = pa.concat_tables([table[: t + 1], generate_mixed_events(seed + 1, 400)[201 + t :]])
    labels[t:] = np.random.default_rng(seed).choice(model.get("patterns", ["c", "new"]), 200 - t).tolist()
    changed_table = changed_table.drop_columns("label").append_column("label", pa.array(labels))
    original_results = compute_results(table, model, delay=delay, memory=memory)
    changed_results = compute_results(changed_table, model, delay=delay, memory=memory)
    assert original_results[: t + 1] == changed_results[: t + 1]


@use_fixed_examples(15)
@given(seeds, models, delays, st.sampled_from(["64kB", "1GB"]))
def test_labelled_row_equals_decide_then_label(seed, model, delay, memory):
    table = generate_mixed_events(seed, 120)
    model = model | {"columns": MIXED_COLUMN_KINDS | {"sound": "array", "picture": "array"}, "memory": memory}
    decisions = []
    labels = table["label"].to_pylist()
    with postprob.Recognizer(model) as recognizer:
        for t, row in enumerate(table.drop_columns("label").to_pylist()):
            decisions.append(recognizer.decide(row))
            if t >= delay:
                recognizer.label(decisions[t - delay], labels[t - delay])
    assert [get_action_and_posterior(decision) for decision in decisions] == compute_results(table, model, delay=delay)


@use_fixed_examples(8)
@given(seeds, st.sampled_from(["auto", "bayes", "richards"]), delays, st.sampled_from(["64kB", "1GB"]), deployments)
def test_columns_declared_mid_run_replay_on_any_deployment(tmp_path_factory, seed, preset, delay, memory, deployment):
    table = generate_mixed_events(seed, 200)
    run_directory = tmp_path_factory.mktemp("run")
    early_table = table[:90].select(["colour", "length", "label"])
    with postprob.Recognizer(preset, run_directory, delay=delay, memory=memory) as recognizer:
        early_summary = recognizer.run(early_table)
        recognizer.run(table[90:])
    assert list_actions_and_posteriors(early_summary.decisions) == compute_results(
        early_table, preset, delay=delay, memory=memory
    )
    replay = postprob.replay(run_directory, **deployment)
    assert (replay.ok, replay.events) == (True, 200)


def test_kernels_compiled_for_generic_cpu_give_identical_results(tmp_path):
    known = {"value": "red", "range": dict.fromkeys("abc", (0.2, 0.5))}
    bounded_table = {"kind": "category", "name": "bounded", "column": "colour", "known": [known]}
    extended_model = build_all_variants_model("learned", preset="auto", extend=True, delay=3, **MINIMAX_KEYS)
    extended_model["characteristic"].append(bounded_table)
    model_by_name = {
        "auto": extended_model,
        "bayes": build_all_variants_model("product"),
        "richards": build_all_variants_model("homogeneity"),
    }
    for name, model in model_by_name.items():
        postprob.run(generate_mixed_events(0, 1500), model, out=tmp_path / name)
    script = "import postprob, sys; print(*(postprob.replay(run).events for run in sys.argv[1:]))"
    process = subprocess.run(
        [sys.executable, "-c", script, *model_by_name],
        cwd=tmp_path,
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.stdout.split() == ["1500"] * 3, process.stderr
