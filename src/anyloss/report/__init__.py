"""One self-contained web page about a fit, a comparison or a minimisation."""

from anyloss.report.contents import of_comparison, of_fit, of_minimum

__all__ = ["of_comparison", "of_fit", "of_minimum"]
