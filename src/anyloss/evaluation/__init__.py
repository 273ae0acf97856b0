"""Judging a fit: numbers only."""

from anyloss.evaluation.comparison import Comparison, Contender
from anyloss.evaluation.measures import METRICS, measure
from anyloss.evaluation.summarizing import summarize
from anyloss.evaluation.summary import Summary

__all__ = ["METRICS", "Comparison", "Contender", "Summary", "measure", "summarize"]
