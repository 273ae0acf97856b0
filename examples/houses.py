"""Write a table of house prices. Every row is generated; none describes a real house.

Usage: python examples/houses.py FILE.csv [ROWS]
"""

import csv
import sys

import numpy as np

PREMIUMS = {"Eastport": 0, "Hillcrest": 45_000, "Lakeside": 80_000}


def houses(n=500, seed=7):
    rng = np.random.default_rng(seed)
    area = np.round(rng.lognormal(np.log(1600), 0.35, n))
    bedrooms = np.clip(np.round(area / 550 + rng.normal(0, 0.7, n)), 1, 7)
    age = rng.integers(0, 80, n)
    city = rng.choice(list(PREMIUMS), n)
    price = 20_000 + 150 * area + 8_000 * bedrooms - 700 * age + [PREMIUMS[c] for c in city]
    price += rng.normal(0, 12 * area)
    # A few sales are far above the market, which is what a robust loss is for.
    price += (rng.random(n) < 0.04) * rng.uniform(150_000, 500_000, n)
    return {
        "area": area.astype(int),
        "bedrooms": bedrooms.astype(int),
        "age": age,
        "city": city,
        "price": np.round(price, -2).astype(int),
    }


if __name__ == "__main__":
    table = houses(*map(int, sys.argv[2:3]))
    with open(sys.argv[1], "w", newline="") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
