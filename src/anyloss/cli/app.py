"""The commands, and the one place where an error becomes an exit status."""

import atexit
import gc
import io
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import pairwise
from typing import Annotated, Any

import typer

from anyloss import __version__
from anyloss.cli.compare import compare
from anyloss.cli.fit import fit
from anyloss.cli.losses import losses
from anyloss.cli.minimize import minimize
from anyloss.cli.options import with_groups
from anyloss.cli.predict import predict
from anyloss.cli.printing import as_flags, tell
from anyloss.errors import FitError, InputError

COMMANDS: list[Callable[..., None]] = [fit, predict, compare, minimize, losses]

# Plain help: Rich would take longer to import than everything else that --help needs.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"anyloss {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Name a loss or type a formula, and get the linear model that minimises it."""


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        try:
            command(**options)
            sys.stdout.flush()
        except BrokenPipeError:
            _abandon_output()
        except FitError as error:
            _fail(str(error), 1)
        except InputError as error:
            _fail(str(error), 2)
        except MemoryError:
            _fail("There is not enough memory for this job. Use fewer columns or levels.", 2)
        except OSError as error:
            if error.filename is None:
                _abandon_output()
            _fail(f"{error.filename or 'Cannot write the output'}: {error.strerror or error}.", 2)

    return run


def _fail(message: str, status: int) -> None:
    tell(f"Error: {as_flags(message)}")
    raise typer.Exit(status)


def _abandon_output() -> None:
    """Keep Python from trying again to write what is buffered, and complaining, as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


for _command in COMMANDS:
    app.command()(_with_exit_status(with_groups(_command)))


def main(arguments: Sequence[str] | None = None) -> None:
    # Unwinding, as Ctrl-C does, removes a half-written file.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if arguments is None:
        # Imports make objects by the hundred thousand and no garbage. Searching them for cycles,
        # as they arrive and again at exit, would be a fifth of a short run.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
        # Idle BLAS threads would spin for a tenth of a second, on cores that are parsing.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
        # SymPy is imported beside the parsing, which would wait 5 ms for it after every call.
        sys.setswitchinterval(0.0002)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] in (["minimize"], ["losses"]):
        words[1:] = [_not_an_option(word, before) for before, word in pairwise(words)]
    app(words, prog_name="anyloss")


def _not_an_option(word: str, before: str) -> str:
    """A space keeps a formula such as -x^2 from being read as options. A value needs none."""
    is_value = re.fullmatch(r"--(?!json|trace)[a-z-]+", before)
    return word if is_value else re.sub(r"^-(?!-|h$)", " -", word)
