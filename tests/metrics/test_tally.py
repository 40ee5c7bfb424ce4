"""`Tally`: running accuracy, log loss and mean loss."""

from math import log

import pytest

from metrics.synthetic import (
    LOAN_LOSSES,
    UNIFORM_POSTERIOR,
    build_outcomes,
    generate_outcomes,
    generate_pattern_names,
    split_outcomes,
)
from postprob.metrics import Tally


def build_tally(*batches):
    tally = Tally()
    for outcomes in batches:
        tally.add(outcomes)
    return tally


def get_metrics(tally):
    return tally.events, tally.labelled, tally.accuracy, tally.log_loss, tally.mean_loss


def test_metrics_are_none_without_labels():
    empty = build_outcomes([])
    undecided = build_outcomes([(None, None, None)], patterns=())
    decided = build_outcomes([(None, "accept", [1, 0])], loss=LOAN_LOSSES)
    assert get_metrics(build_tally(empty)) == (0, 0, None, None, None)
    assert get_metrics(build_tally(undecided)) == (1, 0, None, None, None)
    assert get_metrics(build_tally(decided)) == (1, 0, None, None, None)


def test_undecided_and_rejected_inputs_count_as_incorrect():
    rows = [
        ("good", None, None),
        ("good", "unsure", [0.5, 0.5]),
        ("bad", "bad", [0.2, 0.8]),
        ("bad", "good", [1, 0]),
        (None, None, None),
    ]
    tally = build_tally(build_outcomes(rows, actions=("bad", "unsure", "good"), reject="unsure"))
    assert get_metrics(tally) == (5, 4, 1 / 4, pytest.approx(-log(0.5 * 0.8 * 1e-15) / 3), None)


def test_reject_action_is_incorrect_even_if_a_pattern_has_the_same_name():
    rows = [("reject", "reject", [0.4, 0.6])]
    assert build_tally(build_outcomes(rows, patterns=("pass", "reject"), reject="reject")).accuracy == 0


@pytest.mark.parametrize("extra_pattern_count", [0, 5])
def test_prediction_is_most_probable_pattern_when_no_action_names_a_pattern(extra_pattern_count):
    rows = [
        ("good", "decline", [0.5, 0.5] + [0] * extra_pattern_count),
        ("bad", "decline", [0.6, 0.4] + [0] * extra_pattern_count),
        ("bad", "decline", [0.1, 0.9] + [0] * extra_pattern_count),
        ("good", None, None),
    ]
    patterns = ("good", "bad", *generate_pattern_names(extra_pattern_count))
    outcomes = build_outcomes(rows, patterns=patterns, actions=("accept", "decline"))
    assert build_tally(outcomes).accuracy == 2 / 4


def test_mean_loss_uses_each_batch_loss_table_and_max_loss_for_no_decision():
    loan_rows = [("bad", None, None), ("good", "review", UNIFORM_POSTERIOR), (None, "decline", UNIFORM_POSTERIOR)]
    tally = build_tally(
        build_outcomes([("bad", "good", UNIFORM_POSTERIOR)]),
        build_outcomes(loan_rows, loss=LOAN_LOSSES),
        build_outcomes([("bad", "accept", UNIFORM_POSTERIOR)], loss={"accept": [0, 9], "decline": [1, 0]}),
    )
    assert tally.mean_loss == pytest.approx((5 + 0.3 + 9) / 3)


def test_metrics_do_not_depend_on_batch_boundaries():
    outcomes = generate_outcomes(80_000, labelled_fraction=0.7, loss=LOAN_LOSSES)
    assert get_metrics(build_tally(outcomes)) == get_metrics(build_tally(*split_outcomes(outcomes, 1, 8, 1001, 50_000)))
