"""Choosing among fits by how they do on rows that they did not see."""
