"""Fits by a named update rule. Start at `by_rule`."""
