"""The notices about likely data problems."""

import numpy as np

from postprob.sources import collect_notices
from sources.helpers import read_chunks


def test_ids_label_leaks_and_numeric_categories_are_reported():
    rng = np.random.default_rng(1)
    labels = rng.integers(0, 2, 300)
    table = {
        "serial": np.arange(300),
        "key": [f"k{t}" for t in range(300)],
        "outcome": np.array(["won", "lost"])[labels],
        "profit": labels + rng.random(300),
        "price": [f"{t % 50}.5" for t in range(300)],
        "noise": rng.random(300),
        "colour": rng.choice(["red", "blue"], 300),
        "y": labels,
    }
    notices = collect_notices(read_chunks(table, label="y")[0])
    assert [notice.split()[:3] for notice in notices] == [
        ['"serial"', "has", "a"],
        ['"key"', "has", "a"],
        ['"outcome"', "determines", "the"],
        ['"profit"', "determines", "the"],
        ['"price"', "looks", "like"],
    ]
