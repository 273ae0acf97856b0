"""Polars would take a column name like ^a$ for a pattern, which a space after it prevents."""


def shielded(name: str) -> str:
    return name + " " * (name.startswith("^") and name.endswith("$"))


def unshielded(name: str) -> str:
    return name[:-1] if name.endswith("$ ") and name.startswith("^") else name
