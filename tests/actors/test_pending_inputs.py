"""Late labels: expiry after the horizon, and the values that are stored for a pending input."""

from postprob import Recognizer


def test_label_beyond_horizon_is_not_learned():
    with Recognizer("richards", horizon=3) as recognizer:
        decisions = [recognizer.decide({"x": "same"}) for _ in range(5)]
        for decision, label in zip(decisions, "abbbb", strict=True):
            recognizer.label(decision, label)
        assert recognizer.predict({"x": "same"}).posterior == {"a": 0, "b": 1}


def test_late_label_is_counted_under_the_code_at_decision_time():
    with Recognizer({"preset": "richards", "characteristic": [{"kind": "earlier", "of": "x"}]}) as recognizer:
        decisions = [recognizer.decide({"x": value}) for value in "pqp"]
        recognizer.label(decisions[2], "after q")
        recognizer.label(decisions[1], "after p")
        assert recognizer.predict({"x": "r"}).posterior == {"after q": 0, "after p": 1}
