"""The models of the pinned runs, over the columns of `generate.generate_rows`."""

PATTERNS = ["good", "bad", "fair"]


def make_table(kind, **settings):
    return {"kind": kind, **settings}


def index_by_pattern(*values):
    return dict(zip(PATTERNS, values, strict=False))


def make_model(combiner, *characteristics, **settings):
    combiner = make_table(combiner) if isinstance(combiner, str) else combiner
    return {"characteristic": list(characteristics), "combiner": combiner, **settings}


LOSS = {
    "accept": index_by_pattern(0, 5, 0.7),
    "decline": index_by_pattern(1, 0, 0.3),
    "review": index_by_pattern(0.4, 0.6, 0.1),
}
COLOUR = make_table("category", column="colour")
X = make_table("number", column="x")
Y = make_table("number", column="y", levels=4)
HISTORY_PLUGIN = make_table("pinned history", columns=["colour", "made"], settings={"maximum": 3})

COUNTED = make_model(
    make_table("learned", rate=0.5, smoothing=3),
    make_table("category", column="colour", memory=8, values=["red", "green", "blue", "grey"]),
    make_table("category", column="customer", partitions=3, smoothing=1, family="keys"),
    make_table("number", column="x", edges=[-1, 0, 1]),
    Y,
    make_table("joint", of=["colour", "y"], levels=3, shifted=True, memory=20),
    make_table("joint", name="label frequencies", of=[], memory=4),
    *(make_table("time", column="made", part=part) for part in ("minute", "hour", "weekday", "day", "month", "year")),
    make_table("time", name="date", column="made", part="date", count=False),
    make_table("joint", of=["date", "customer"], partitions=2, family="keys"),
    make_table("words", column="note", buckets=4),
    make_table("earlier", name="last label"),
    make_table("earlier", name="customer label", key="customer"),
    make_table("earlier", name="earlier x", of="x", lag=3, key="colour", levels=4),
    make_table("earlier", name="earlier colour", of="colour", lag=2),
    make_table("difference", name="y change", of="y", key="customer", edges=[-1, 1]),
    make_table("difference", name="x change", of="x", lag=2),
    make_table("run", name="colour run", of="colour"),
    make_table("run", name="label run", key="colour", edges=[2, 4]),
    memory="256kB",
    seed=7,
)
ARRAYS = make_model(
    "product",
    make_table("waveform", name="spectrum", column="sound", slices=2, bands=3, frame=16, levels=4),
    make_table("image", name="cells", column="picture", edges=[1]),
    make_table("image", name="zones", column="picture", use="zones", zones=[2, 3]),
    make_table("image", name="projections", column="picture", use="projections"),
    make_table("image", name="tuples", column="picture", use="tuples", size=3, tuples=4, edges=[1]),
    make_table("image", name="board", columns=["colour", "customer"], shape=[1, 2]),
    make_table("gaussian", columns=["spectrum", "zones"], covariance="shared", clip=4),
    patterns=PATTERNS[:2],
    decision={"likelihood_ratio": {"pattern": "bad", "threshold": 2}},
)
GAUSSIANS = make_model(
    make_table("product", weights={"spherical": 0.5, "shared": index_by_pattern(1, 0.5, 0.1)}),
    *(
        make_table("gaussian", name=covariance, columns=["x", "y"], covariance=covariance)
        for covariance in ("spherical", "diagonal", "shared", "per-pattern")
    ),
    make_table("gaussian", name="decayed", columns=["x", "y"], memory=20, shrinkage=4, clip=2),
    make_table("gaussian", name="indicators", columns=["x", "colour", "customer"], indicators=8),
    make_table(
        "gaussian",
        name="given",
        columns=["x", "y"],
        given=index_by_pattern(
            {"mean": [0, 0], "variance": 2},
            {"mean": [1, -1], "variance": [1, 4]},
            {"mean": [2, -2], "variance": [[1, 0.3], [0.3, 4]]},
        ),
    ),
    decision={"minimax": True, "loss": LOSS},
)
TREES = make_model(
    "learned",
    COLOUR,
    X,
    Y,
    make_table("trees", name="axis", copies=3, window=256, lifetime=100, leaves=16, least=4, tries=3),
    make_table("trees", name="oblique", copies=2, oblique=True, window=400, lifetime=200, memory=8, smoothing=1),
)
LATE_LABELS = make_model(
    "learned",
    COLOUR,
    X,
    Y,
    make_table("earlier", key="colour"),
    make_table("gaussian", columns=["x", "y"]),
    make_table("trees", copies=2, window=256, lifetime=128, leaves=32),
    patterns=PATTERNS,
    decision={"minimax": True},
)
LATE_LABELS_WITH_PLUGIN = LATE_LABELS | {"characteristic": [*LATE_LABELS["characteristic"], HISTORY_PLUGIN]}
KNOWLEDGE = [
    make_table(
        "category",
        column="colour",
        partitions=2,
        known=[
            {"value": "red", "probabilities": index_by_pattern(0.1, 0.2, 0.7)},
            {"value": "green", "range": index_by_pattern([0.3, 0.7], [0.1, 0.2], [0.2, 0.4])},
            {"value": "blue", "probabilities": index_by_pattern(0.7, 0.2, 0.1), "weight": 5},
            {
                "value": "grey",
                "probabilities": index_by_pattern(0.333, 0.333, 0.333),
                "under": index_by_pattern(0.6, 0.3, 0.1),
            },
            {"value": "", "likelihoods": index_by_pattern(0.1, 0.2, 0.3)},
        ],
    ),
    make_table("number", column="x", edges=[-1, 1], known=[{"value": -2, "probabilities": index_by_pattern(1, 0, 0)}]),
    Y | {"known": [{"value": 1, "probabilities": index_by_pattern(0.1, 0.3, 0.6), "weight": 0.1}]},
    make_table("earlier", known=[{"value": "bad", "likelihoods": index_by_pattern(0.3, 0.6, 0.1)}]),
    make_table("joint", of=["colour", "x"], known=[{"value": ["red", -2], "probabilities": index_by_pattern(0, 1, 0)}]),
]
SUM = make_model(
    make_table("sum", weights={"colour": 2, "x": index_by_pattern(0.1, 0.2, 0.3)}),
    *KNOWLEDGE,
    make_table("gaussian", columns=["x", "y"]),
    decision={
        "value": {action: {pattern: 1 - loss for pattern, loss in row.items()} for action, row in LOSS.items()},
        "first": {"labels": 30, "action": "review"},
    },
)
HOMOGENEITY = make_model(
    make_table("homogeneity", cap=20),
    COLOUR | {"values": 5},
    X,
    make_table("category", column="customer", partitions=2),
    make_table("gaussian", columns=["x", "y"], covariance="diagonal"),
    make_table("trees", copies=1, leaves=8),
    decision={"reject_below": 0.42, "reject": "review"},
)
# Two patterns, because the sum of two floats is the same under every Python version.
PLUGINS = make_model(
    make_table("pinned blend", settings={"prior_weight": 0.25}),
    make_table("pinned ratio", columns=["x", "y"], levels=4, settings={"minimum": 0.5}),
    make_table("pinned initial", columns=["colour"]),
    HISTORY_PLUGIN,
    delay=7,
    decision={"kind": "pinned margin", "actions": ["ask"], "settings": {"margin": 0.1}},
)

# The models below use operations whose results can depend on the Python version.
WORDS = make_model("product", make_table("words", column="note", buckets=16))
# `random.sample` selects its algorithm by the population size and the sample size. These reach both algorithms.
RANDOM_CHOICES = make_model(
    "product",
    make_table("image", name="pairs", column="picture", use="tuples", size=2, tuples=8, edges=[1]),
    make_table("image", name="größe", column="picture", use="tuples", size=6, tuples=4, edges=[1]),
    X,
    Y,
    make_table("joint", of=["x", "y"], levels=4, shifted=True),
    seed=11,
)
# Left to right, 0.7 + 0.2 + 0.1 and 0.6 + 0.3 + 0.1 are below 1. With compensated summation both are 1.
FLOAT_SUMS = make_model(
    "product",
    *KNOWLEDGE,
    priors=index_by_pattern(0.7, 0.2, 0.1),
    decision={"priors": index_by_pattern(0.6, 0.3, 0.1), "loss": LOSS, "reject_below": 0.5, "reject": "review"},
)
COMBINER_SUM = make_model(make_table("pinned blend", settings={"prior_weight": 0.1}), COLOUR, X, Y)


def make_priors_boundary_model(is_sum_compensated):
    """Return a model whose priors sum to 1 within the tolerance under only the given kind of summation."""
    priors = (0.01, 0.12, 0.8711) if is_sum_compensated else (0.9111, 0.08, 0.01)
    return make_model("product", COLOUR, priors=index_by_pattern(*priors))


def make_range_boundary_model(is_sum_compensated):
    """Return a model whose upper bounds reach 1 within the tolerance under only the given kind of summation."""
    upper_bounds = (0.01, 0.249999999, 0.74) if is_sum_compensated else (0.929999999, 0.05, 0.02)
    known = {"value": "red", "range": index_by_pattern(*([0, bound] for bound in upper_bounds))}
    return make_model("product", COLOUR | {"known": [known]})
