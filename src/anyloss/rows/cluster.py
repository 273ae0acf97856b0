"""Rows that stay on the workers of a Dask cluster. Each round sends a function and gets a sum."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker

from anyloss.errors import FitError, InputError
from anyloss.rows.files import Extent, Piece, block_of, described, starts_of
from anyloss.rows.local import sum_blocks
from anyloss.rows.table import Rows, Summand, Terms, add
from anyloss.spill import Spill

PATIENCE = 10  # seconds to wait for a scheduler to answer, or for it to have a worker
_FAN_IN = 32  # more terms than this are first added in groups, on the workers
_INLINE_BYTES = 2**16  # a larger function goes to each worker once, and not with every task
_ATTEMPTS = 3


@dataclass(frozen=True)
class Cluster:
    """Dask recomputes a lost piece that it made itself. One that was sent is sent again."""

    client: Client
    pieces: list[Future]
    starts: Sequence[int]
    send: Callable[[int], Future] | None = None

    def sum(self, summand: Summand, threads: int | None, tall: bool) -> Terms:
        function = cloudpickle.dumps(summand)
        for attempt in range(_ATTEMPTS if self.send else 1):
            try:
                if attempt:
                    self._replace_lost()
                return self._round(function, tall)
            except (CancelledError, KilledWorker, OSError) as error:
                if self.send is None and isinstance(error, OSError):
                    raise  # from the user's own graph
                cause = error
        raise FitError(
            "The cluster lost rows that it could not get back. Look in its workers' logs."
        ) from cause

    def __reduce__(self) -> tuple[Any, ...]:
        # A function may mention its Rows for their sizes, and a worker has no use for this part.
        return type(None), ()

    def _round(self, function: bytes, tall: bool) -> Terms:
        client = self.client
        sent = client.submit(bytes, function) if len(function) > _INLINE_BYTES else function
        terms = client.map(_sum, self.pieces, self.starts, function=sent, tall=tall, pure=False)
        while len(terms) > _FAN_IN:
            groups = [terms[at : at + _FAN_IN] for at in range(0, len(terms), _FAN_IN)]
            terms = client.map(add, groups, pure=False)
        return add(client.gather(terms))

    def _replace_lost(self) -> None:
        assert self.send is not None
        held = self.client.who_has()
        for index, piece in enumerate(self.pieces):
            if not held.get(piece.key):
                self.pieces[index] = self.send(index)


def _sum(piece: Piece, start: int, function: bytes, tall: bool) -> Terms:
    return sum_blocks(block_of(piece, start), cloudpickle.loads(function), tall)


def computed_on(client: Client, tasks: Sequence[Any], names: Sequence[str]) -> Rows:
    """The pieces that delayed tasks make, kept where they are made."""
    pieces = client.compute(tasks, optimize_graph=False)
    extents = client.gather(client.map(Extent.of, pieces))
    return described(Cluster(client, pieces, starts_of(extents)), extents, names)


def sent_to(client: Client, pieces: Spill[Any], names: Sequence[str]) -> Rows:
    """Pieces that were read on this machine, dealt round the workers one at a time."""

    def send(index: int) -> Future:
        client.wait_for_workers(1, PATIENCE)
        workers = sorted(client.nthreads())
        chosen = [workers[index % len(workers)]]
        return client.scatter([tuple(pieces[index])], chosen, hash=False, timeout=PATIENCE)[0]

    extents = [Extent.of(piece) for piece in pieces]
    try:
        sent = list(map(send, range(len(pieces))))
    except OSError as error:
        raise FitError(f"The rows could not be sent to the cluster ({error}).") from error
    return described(Cluster(client, sent, starts_of(extents), send), extents, names)


def connected(address: str) -> Client:
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f'No Dask scheduler answers at "{address}". Give an address like tcp://host:8786.'
        ) from None
    try:
        client.wait_for_workers(1, PATIENCE)
        if all(client.run(lambda: find_spec("anyloss") is not None).values()):
            return client
        fault = "A worker of the cluster lacks anyloss. Install it on every worker."
    except TimeoutError:
        fault = f'The cluster has no workers. Start one with "dask worker {address}".'
    client.close()
    raise InputError(fault)
