"""Getting a loss ready while a file is read. SymPy takes as long to import as 100 MB to parse."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anyloss.problem.losses import Loss

_NAME = re.compile(r"[a-z_]+(\(([a-z]+=)?[0-9.]+\))?")  # such as huber(2), which reads no column


class PendingLoss:
    """`check` refuses a loss that does not suit the other options."""

    def __init__(self, text: str, check: Callable[["Loss"], None]) -> None:
        self._text, self._check = text, check
        self._importing = Thread(target=import_module, args=["sympy"])

    @cached_property
    def loss(self) -> "Loss":
        if self._importing.is_alive():
            self._importing.join()
        from anyloss.problem.losses import resolve

        self._check(loss := resolve(self._text))
        return loss

    @property
    def columns(self) -> Sequence[str]:
        return () if _NAME.fullmatch(self._text) else self.loss.columns

    def poll(self) -> "Loss | None":
        """Call between batches. A mistyped loss is refused without waiting for the file's end."""
        if self._importing.ident is None:
            self._importing.start()  # not sooner: only parsing lets other threads run
        return None if self._importing.is_alive() else self.loss
