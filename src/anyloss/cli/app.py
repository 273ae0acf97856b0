"""The commands, and the one place where an error becomes an exit status."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import pairwise
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from anyloss import __version__
from anyloss.cli.compare import compare
from anyloss.cli.fit import fit
from anyloss.cli.losses import losses
from anyloss.cli.minimize import minimize
from anyloss.cli.options import with_groups
from anyloss.cli.predict import predict
from anyloss.cli.printing import tell
from anyloss.cli.process import abandon_output, prepare_streams, tune_for_one_command
from anyloss.errors import FitError, InputError
from anyloss.spelling import as_flags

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
        typer.echo(f"anyloss {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Name a loss or type a formula, and get the model that minimises it."""


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        try:
            with as_flags():
                command(**options)
            sys.stdout.flush()
        except BrokenPipeError:
            abandon_output()
        except FitError as error:
            _fail(str(error), 1)
        except InputError as error:
            _fail(str(error), 2)
        except MemoryError:
            _fail("There is not enough memory for this job. Use fewer columns or levels.", 2)
        except OSError as error:
            if error.filename is None:
                abandon_output()
            _fail(f"{error.filename or 'Cannot write the output'}: {error.strerror or error}.", 2)

    return run


def _fail(message: str, status: int) -> None:
    tell(f"Error: {message}")
    raise typer.Exit(status)


class _Command(TyperCommand):
    """Refuses an option that is given twice, where Typer would keep the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
            if count > 1 and not (option.multiple or is_switch):
                comparable = self.name == "fit" and _is_repeatable(ctx, "compare", option.name)
                advice = "Use anyloss compare to try several" if comparable else "Give it once"
                _fail(f"{option.opts[0]} is given {count} times, and takes one value. {advice}.", 2)
        return super().parse_args(ctx, args)


def _is_repeatable(ctx: Any, command: str, name: str | None) -> bool:
    options = ctx.parent.command.commands[command].params
    return any(option.name == name and option.multiple for option in options)


for _command in COMMANDS:
    app.command(cls=_Command)(_with_exit_status(with_groups(_command)))


def run(arguments: Sequence[str] | None) -> None:
    if arguments is None:
        tune_for_one_command()
    prepare_streams()
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] in (["minimize"], ["losses"]):
        words[1:] = [_not_an_option(word, before) for before, word in pairwise(words)]
    app(words, prog_name="anyloss")


def _not_an_option(word: str, before: str) -> str:
    """A space keeps a formula such as -x^2 from being read as options. A value needs none."""
    is_value = re.fullmatch(r"--(?!json|trace)[a-z-]+", before)
    return word if is_value else re.sub(r"^-(?!-|h$)", " -", word)
