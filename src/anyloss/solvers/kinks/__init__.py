"""Exact fits for losses with kinks. Start at `kinked`."""
