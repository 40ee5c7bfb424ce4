"""Eviction from the table of keyed histories."""

from postprob import Recognizer


def test_frequently_used_key_is_not_evicted_by_single_use_keys():
    model = {"characteristic": [{"kind": "earlier", "key": "user"}], "combiner": {"kind": "product"}}
    rows = [{"user": f"guest {t}", "label": "b"} if t % 3 else {"user": "regular", "label": "a"} for t in range(3000)]
    with Recognizer(model, memory="64kB") as recognizer:
        summary = recognizer.run(rows)
    assert summary.memory["keys_forgotten"] > 0
    assert set(summary.decisions["decision"].to_pylist()[30::3]) == {"a"}
