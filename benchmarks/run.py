"""Run the benchmarks, and write their tables into docs/benchmarks.md.

Usage: python benchmarks/run.py [NAME ...]    (by default, all of them)
"""

import os
import platform
import re
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
NAMES = [
    "smooth",
    "deviances",
    "kinks",
    "categories",
    "additive",
    "lasso",
    "textbook",
    "everywhere",
    "command_line",
    "features",
    "beyond_memory",
]
LIBRARIES = ["numpy", "scipy", "scikit-learn", "statsmodels", "glum", "skglm", "celer", "dask-glm"]


def write(name, text):
    between = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.S)
    page = between.sub(lambda found: f"{found[1]}\n{text}\n{found[2]}", PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")


def machine():
    listing = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    processor = (re.findall(r"model name\s*: (.*)", listing) or [platform.processor()])[0]
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {libraries}.\n"
    )


if __name__ == "__main__":
    names = sys.argv[1:] or NAMES
    if len(names) == 1:
        write(names[0], "\n".join(map(str, import_module(names[0]).run())))
        write("machine", machine())
    else:  # each in a process of its own, so that none inherits another's memory or threads
        for name in names:
            subprocess.run([sys.executable, __file__, name], check=True)
