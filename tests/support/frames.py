"""Small tables with a response and a column of text."""

import pandas as pd

from support.matrices import rng


def farms():
    g = rng(1)
    table = pd.DataFrame(g.normal(size=(60, 3)), columns=["rain", "sun", "wind"])
    table["soil"] = ["clay", "loam", "sand"] * 20
    effect = table.soil.map({"clay": 0, "loam": 2, "sand": -0.5}).astype(float)
    return table.assign(crop=3 * table.rain + table.sun + effect + 0.1 * g.normal(size=60))


def players():
    g = rng(1)
    table = pd.DataFrame(
        {
            "name": [f"p{i}" for i in range(60)],
            "hits": g.normal(100, 20, 60),
            "Division": g.choice(["W", "E", "C"], 60),
            "years": g.integers(1, 20, 60),
        }
    )
    return table.assign(pay=table.hits + 30 * (table.Division == "W") + g.normal(size=60))
