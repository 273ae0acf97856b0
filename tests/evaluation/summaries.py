"""Summaries straight from rows, which spares a simulation the checks of its inputs."""

from types import SimpleNamespace

from anyloss.columns import Target
from anyloss.evaluation import summarize
from anyloss.fitting import fit
from anyloss.terms.encoding import Encoding


def summary_of(rows, settings, **options):
    source = SimpleNamespace(encoding=Encoding.numbered(rows.p), target=Target("y"))
    return summarize(rows, fit(rows, settings), source, **options)
