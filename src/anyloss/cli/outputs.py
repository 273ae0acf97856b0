"""Refusing, before the work starts, the files that a command should not or cannot write."""

import os
from collections.abc import Iterable, Sequence

from anyloss.errors import InputError


def check_outputs(outputs: Iterable[tuple[str, str | None]], inputs: Sequence[str] = ()) -> None:
    """Each output is an option and the file that it names, if it was given."""
    taken = set()
    for option, path in outputs:
        if path is None:
            continue
        _check_output(option, path, inputs)
        if (real := os.path.realpath(path)) in taken:
            raise InputError(f"{path} is named for two outputs. Give each its own file.")
        taken.add(real)


def _check_output(option: str, path: str, inputs: Sequence[str]) -> None:
    if os.path.isdir(path) or not path:
        raise InputError(f'{option} needs the name of a file, and "{path}" is a folder.')
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise InputError(f"There is no folder {folder} to write {path} in.")
    if os.path.isfile(path):
        for file in inputs:
            if os.path.samestat(os.stat(0 if file == "-" else file), os.stat(path)):
                raise InputError(f"{option} {path} would overwrite an input. Use a new name.")
    elif os.path.exists(path):
        return  # a pipe or a device is written in place, whatever its folder
    if not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
        raise InputError(f"{path} cannot be written: its folder is closed to you.")
