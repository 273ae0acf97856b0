"""Judging a fit: numbers only."""

from anyloss.evaluation.measures import METRICS, measure
from anyloss.evaluation.summary import Summary, summarize

__all__ = ["METRICS", "Summary", "measure", "summarize"]
