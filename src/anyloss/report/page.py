"""What a page holds, and writing it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from anyloss import __version__
from anyloss.atomic import replacing
from anyloss.plots.style import shown
from anyloss.report.player import Player
from anyloss.report.svg import Picture

MAX_ROWS = 200


class Table(NamedTuple):
    """The first row of `cells` is the headings. With `formulas`, each row's label has one."""

    title: str
    cells: Sequence[Sequence[str]]
    sentences: Sequence[str] = ()
    formulas: Sequence[str] = ()


class Term(NamedTuple):
    """A piece of an equation, which is never broken between lines."""

    lead: str
    name: str = ""


@dataclass(frozen=True)
class Page:
    """`verdict` is "good", "warning" or "bad": how the `outcome` is to be taken."""

    command: str
    title: str
    facts: dict[str, str]
    outcome: str
    verdict: str
    player: Player
    pictures: list[Picture]
    tables: list[Table]
    equation: list[Term] = field(default_factory=list)
    notices: Sequence[str] = ()

    def html(self) -> str:
        environment = Environment(
            loader=PackageLoader("anyloss.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["shown"] = shown
        template = environment.get_template("page.html")
        return template.render(vars(self), version=__version__, max_rows=MAX_ROWS)

    def save(self, path: str) -> None:
        text = self.html()
        with replacing(path) as file:
            file.write(text.encode())
