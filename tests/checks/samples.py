import numpy as np
import pandas as pd


def make_orders(rows=5000, seed=0):
    rng = np.random.default_rng(seed)
    weight = rng.normal(10, 2, rows)
    return pd.DataFrame(
        {
            "weight": weight,
            "price": np.exp(weight / 5 + rng.normal(0, 0.15, rows)),
            "items": rng.integers(1, 8, rows),
            "express": rng.random(rows) < 0.1,
            "region": rng.choice(["north", "south", "east", "west"], rows, p=[0.4, 0.3, 0.2, 0.1]),
        }
    )


def overwrite(table, share, **values):
    hit = np.random.default_rng(9).permutation(len(table)) < round(share * len(table))
    return table.assign(**{name: table[name].mask(hit, value) for name, value in values.items()})
