"""Write a table of insurance policies. Every row is generated; none describes a real policy.

Usage: python examples/policies.py FILE.csv [ROWS]
"""

import csv
import sys

import numpy as np

RISKS = {"city": 1.5, "country": 1.0, "suburb": 1.2}


def policies(n=4000, seed=11):
    rng = np.random.default_rng(seed)
    years = np.round(rng.uniform(0.1, 5, n), 2)
    age = rng.integers(18, 85, n)
    region = rng.choice(list(RISKS), n)
    rate = 0.2 * np.array([RISKS[name] for name in region]) * 0.985 ** (age - 40)
    claims = rng.poisson(rate * years)
    odds = 0.5 * 0.95 ** (age - 40) * 0.6**years * 2.0**claims
    lapsed = np.where(rng.random(n) < odds / (1 + odds), "yes", "no")
    return {"age": age, "region": region, "years": years, "claims": claims, "lapsed": lapsed}


if __name__ == "__main__":
    table = policies(*map(int, sys.argv[2:3]))
    with open(sys.argv[1], "w", newline="") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
