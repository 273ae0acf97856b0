"""Write a table of hourly bicycle hires. Every row is generated; none describes a real station.

Usage: python examples/rides.py FILE.csv [ROWS]
"""

import csv
import sys

import numpy as np


def rides(n=4000, seed=11):
    rng = np.random.default_rng(seed)
    hour, station = rng.integers(0, 24, n), rng.integers(0, 300, n)
    temperature, rain = np.round(rng.normal(17, 8, n), 1), np.round(rng.exponential(1.5, n), 1)
    rush = np.exp(-((hour - 8) ** 2) / 3) + np.exp(-((hour - 17.5) ** 2) / 6)
    log_mean = 1.5 + rush - ((temperature - 22) / 20) ** 2 - np.tanh(rain / 2)
    log_mean += rng.normal(0, 0.4, 300)[station] - 0.4 * np.cos(np.pi * (hour - 2) / 12)
    is_lost = rng.random(n) < 0.05
    return {
        "hour": hour.tolist(),
        "temperature": np.where(is_lost, None, temperature).tolist(),
        "rain": rain.tolist(),
        "station": [f"S{code:03}" for code in station],
        "rides": rng.poisson(np.exp(log_mean)).tolist(),
    }


if __name__ == "__main__":
    table = rides(*map(int, sys.argv[2:3]))
    with open(sys.argv[1], "w", newline="") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
