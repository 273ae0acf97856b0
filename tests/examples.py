"""Runs a page's ```python and ```sh blocks in order, in the current folder.

Usage: python tests/examples.py PAGE.md
"""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", Path(page).read_text("utf-8"), re.S | re.M)


def run(page):
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for table in "houses", "policies", "rides":
        sys.argv[1:] = [f"{table}.csv"]
        runpy.run_path(str(ROOT / f"examples/{table}.py"), run_name="__main__")
    namespace = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            subprocess.run(["sh", "-ec", code], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    run(sys.argv[1])
