"""Results as tables with sentences beneath: plain text for a terminal, and HTML for a notebook."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from anyloss.evaluation.measures import METRICS, OWN_SCALE, why_undefined
from anyloss.formatting import aligned, number, printable

_WIDTH = 100
_MAX_LINES = 500


class Part(NamedTuple):
    """A table that is not `headed` is a list of labels and values. A report shows `title`."""

    title: str
    cells: Sequence[Sequence[str]]
    sentences: Sequence[str] = ()
    headed: bool = True

    @property
    def said(self) -> list[str]:
        more = len(self.cells) - _MAX_LINES
        cut = [f"{more:,} more lines are not shown."] if more > 0 else []
        return [*cut, *self.sentences]

    def __str__(self) -> str:
        table = aligned(self.cells[:_MAX_LINES], left=1 if self.headed else len(self.cells[0]))
        return "\n\n".join(filter(None, [table, paragraphs(self.said)]))

    def html(self) -> str:
        def line(cells: Sequence[str], tag: str) -> str:
            first, *rest = map(escape, cells)
            others = "".join(f"<{tag}>{cell}</{tag}>" for cell in rest)
            return f'<tr><th style="text-align: left">{first}</th>{others}</tr>'

        head = f"<thead>{line(self.cells[0], 'th')}</thead>" if self.headed else ""
        body = "".join(line(cells, "td") for cells in self.cells[self.headed : _MAX_LINES])
        said = "".join(f"<p>{escape(sentence)}</p>" for sentence in self.said)
        return f"<table>{head}<tbody>{body}</tbody></table>{said}"


class Displayed:
    """A result that prints, and shows in a notebook, as its parts."""

    def parts(self) -> list[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.parts()))

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading a name such as $x$ as mathematics.
        inner = "".join(part.html() for part in self.parts())
        return f'<div class="tex2jax_ignore mathjax_ignore">{inner}</div>'


def paragraphs(sentences: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(printable(sentence), _WIDTH) for sentence in sentences)


def shown_metrics(metrics: Mapping[str, float]) -> list[str]:
    """The log loss is the mean loss under another name."""
    return [key for key in metrics if not (key == "loss" and "log_loss" in metrics)]


def metric_cells(*columns: Mapping[str, float], with_reading: bool = False) -> list[list[str]]:
    """A row for each metric of the first column: its label, then its values or why it has none.

    That a loss has its own scale is said once: by the reading, or else in the first such cell.
    """
    said = with_reading

    def cell(metrics: Mapping[str, float], key: str) -> str:
        nonlocal said
        reason = why_undefined(metrics).get(key)
        if reason and not (reason == OWN_SCALE and said):
            said |= reason == OWN_SCALE
            return f"undefined: {reason}"
        return number(metrics[key]) if key in metrics else ""

    keys = shown_metrics(columns[0])
    return [[METRICS[key].label, *(cell(each, key) for each in columns)] for key in keys]
