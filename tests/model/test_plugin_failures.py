"""A plug-in that exits, or returns a number that would overflow, stops the run with a `ModelError`."""

import math
import sys

import pytest

import postprob
from model.streams import build_product_model, run_model

EVENTS = {"x": [0.5, 1.5, 2.5, 3.5] * 3, "label": list("ab") * 6}


def register_plugin(role, compute_result):
    """Register a plug-in whose result is `compute_result()`, and return a model that uses it."""
    kind = f"test failing {role}"

    class Stateful:
        def value(self, x):
            return compute_result()

    match role:
        case "function":
            postprob.characteristic(kind, gives="number")(lambda x: [compute_result() for _ in x])
        case "class":
            postprob.characteristic(kind, gives="number")(Stateful)
        case "combiner":
            postprob.combiner(kind)(lambda a, prior: [compute_result() for _ in prior])
            return {"preset": "bayes", "combiner": {"kind": kind}}
        case "rule":
            postprob.rule(kind)(lambda posterior: compute_result())
            return {"preset": "bayes", "decision": {"kind": kind}}
    return build_product_model({"kind": kind, "columns": ["x"]})


def raise_keyboard_interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("role", ["function", "class", "combiner", "rule"])
@pytest.mark.parametrize(
    ("compute_result", "message"), [(lambda: sys.exit(0), "SystemExit"), (lambda: 1e308, r"e\+308")]
)
def test_exit_or_overflow_is_a_model_error(role, compute_result, message):
    with pytest.raises(postprob.ModelError, match=f"failed.*{message}"):
        run_model(EVENTS, register_plugin(role, compute_result))


@pytest.mark.parametrize("role", ["function", "class", "combiner", "rule"])
def test_keyboard_interrupt_is_not_converted(role):
    with pytest.raises(KeyboardInterrupt):
        run_model(EVENTS, register_plugin(role, raise_keyboard_interrupt))


def test_infinity_from_a_characteristic_is_a_value():
    assert run_model(EVENTS, register_plugin("function", lambda: math.inf)).labelled == 12


def test_exit_on_load_is_a_model_error(tmp_path):
    (tmp_path / "plugin.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(postprob.ModelError, match=r"cannot be loaded: SystemExit\(0\)"):
        postprob.load_plugin(tmp_path / "plugin.py")
