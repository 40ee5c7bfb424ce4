"""Plug-ins that the pinned runs need for replay. Their kinds and results must never change."""

import postprob


@postprob.characteristic("stored parity")
def compute_parity(x):
    return x // 1 % 2


@postprob.characteristic("stored tally", gives="number")
class BadLabelCount:
    def __init__(self):
        self.bad = 0

    def value(self, x):
        return self.bad % 3

    def learn(self, label, x):
        self.bad += label == "bad"


@postprob.combiner("stored largest")
def combine_by_maximum(a, prior):
    return a.max(axis=0)


@postprob.rule("stored wary")
def select_by_threshold(posterior):
    return "bad" if posterior.get("bad", 0) > 0.3 else "good"


@postprob.characteristic("pinned ratio", gives="number", version="2")
def compute_ratio(numerators, denominators, minimum):
    return numerators / abs(denominators).clip(minimum)


@postprob.characteristic("pinned initial", arrow=True)
def get_initials(texts):
    return [text and text[0] for text in texts.to_pylist()]


@postprob.characteristic("pinned history")
class KeyHistory:
    """The capped number of inputs with this key since its last "bad" label."""

    def __init__(self, maximum):
        self.maximum = maximum
        self.counts = {}

    def value(self, key, timestamp):
        return self.counts.get(str(key), 0)

    def observe(self, key, timestamp):
        self.counts[str(key)] = min(self.value(key, timestamp) + 1, self.maximum)

    def learn(self, label, key, timestamp):
        if label == "bad" and timestamp.hour < 18:
            self.counts[str(key)] = 0


@postprob.combiner("pinned blend")
def blend_with_prior(a, prior, prior_weight):
    return a.max(axis=0) + prior_weight * prior


@postprob.rule("pinned margin")
def select_by_margin(posterior, margin):
    second, first = sorted([0, *posterior.values()])[-2:]
    return max(posterior, key=posterior.get) if first - second >= margin else "ask"
