"""Running the command line in a test: in this process, or where it must be, in one of its own."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from anyloss.cli import main

COMMAND = [sys.executable, "-m", "anyloss"]


class Ending(NamedTuple):
    status: int
    out: str
    err: str


def run(*words):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ending:
        main(list(map(str, words)))
    return Ending(ending.value.code, out.buffer.getvalue().decode(), err.getvalue())


def run_process(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run([*COMMAND, *map(str, words)], text=True, timeout=120, **options)
    return Ending(done.returncode, done.stdout or "", done.stderr)


def fitted(*words):
    """What `anyloss fit --json` prints."""
    status, out, err = run("fit", *words, "--json")
    assert status == 0, err
    return json.loads(out)


def refusal(ending):
    """The one line of a run that was refused as bad input."""
    (line,) = [line for line in ending.err.splitlines() if not line.startswith("Note: ")]
    assert (ending.status, ending.out, line[:7]) == (2, "", "Error: ")
    return line
