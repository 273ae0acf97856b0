"""Judging a fit: numbers only."""

from anyloss.evaluation.measures import measure

__all__ = ["measure"]
