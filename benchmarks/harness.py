"""Timing contenders in one run, and writing the results as Markdown tables."""

import math
import subprocess
import time
import warnings
from dataclasses import dataclass

PEER_TOLERANCE = 1e-6  # a peer that ends further than this above the least objective has not won
# The machine has slow spells that last seconds, so contenders under BRIEF seconds take turns.
ROUNDS, BRIEF = 3, 0.5


def seconds(job, budget=0.6, most=200):
    """The best time of repeated calls and the last result. A long first call is the only one;
    after a short one, which may have compiled or cached something, at least two more follow."""
    times = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while len(times) < most and (sum(times) < budget or (len(times) < 3 and times[-1] < 4)):
            begun = time.perf_counter()
            result = job()
            times.append(time.perf_counter() - begun)
            if isinstance(result, Timed):
                break
    time.sleep(0.12)  # BLAS's idle threads spin, and would slow whoever comes next
    return min(times), result


def process_seconds(*commands, repeats=5):
    """The best time of each whole process. They take turns."""

    def once(command):
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True), most=1)[0]

    times = [[once(command) for command in commands] for _ in range(repeats)]
    return [min(column) for column in zip(*times, strict=True)]


@dataclass
class Entry:
    name: str
    time: float
    gap: float  # above the least objective that any contender reached, as a share of it

    def __str__(self):
        if math.isnan(self.gap):
            return "failed"
        return f"{duration(self.time)} ({self.gap:.0e})".replace("(0e+00)", "(0)")


def race(objective, jobs, floor=0.0):
    """Time each job, and judge what it returns by `objective`. A job may time itself, by
    returning `Timed`. An objective below `floor` is as good as zero."""
    results = {}
    for attempt in range(ROUNDS):
        for name, job in jobs.items():
            if attempt and results[name][0] > BRIEF:
                continue
            taken, result = seconds(job, budget=0.2)
            if isinstance(result, Timed):
                taken, result = result.time, result.result
            if not attempt or taken < results[name][0]:
                results[name] = (taken, objective(result))
    least = min(value for _, value in results.values() if value == value)
    return {
        name: Entry(name, taken, (value - least) / (max(abs(least), floor) or 1))
        for name, (taken, value) in results.items()
    }


@dataclass
class Timed:
    time: float
    result: object


def fastest(entries, tolerance=PEER_TOLERANCE):
    """The quickest of those that reached the optimum or, if none did, the nearest to it."""
    entries = [entry for entry in entries if not math.isnan(entry.gap)]
    exact = [entry for entry in entries if entry.gap <= tolerance]
    return min(exact, key=lambda e: e.time) if exact else min(entries, key=lambda e: e.gap)


def duration(time):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if time >= size or unit == "µs":
            return f"{time / size:.3g} {unit}" if time / size < 999 else f"{time / size:.0f} {unit}"
    raise AssertionError


def ratio(peer, own):
    """How many times faster anyloss is. A loss is set in bold."""
    times = peer / own
    text = f"{times:.2g}x" if times < 10 else f"{times:.0f}x"
    return text if times >= 1 else f"**{text}**"


class Table:
    """A titled table, printed as its rows arrive. A benchmark's `run()` returns a list of them."""

    def __init__(self, title, note, *header):
        self.lines = []
        self._write(f"## {title}\n\n{note}\n")
        self.add(*header)
        self.add(*["---"] * len(header))

    def add(self, *cells):
        self._write("| " + " | ".join(map(str, cells)) + " |")

    def _write(self, line):
        self.lines.append(line)
        print(line, flush=True)

    def __str__(self):
        return "\n".join(self.lines) + "\n"
