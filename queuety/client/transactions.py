"""The two ways of using a transaction that several verbs share."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from queuety.errors import NoDatabase
from queuety.store.database import Database, Work
from queuety.store.transaction import Transaction
from queuety.turn.turn import Turn

T = TypeVar("T")

_MESSAGE_ROUNDS = 200


def read_or(database: Database, nothing: T, work: Work[T]) -> T:
    """A database that isn't there yet reads as an empty one, which gives `nothing`."""
    try:
        return database.read(work)
    except NoDatabase:
        return nothing


def change(database: Database, work: Callable[[Turn], T]) -> T:
    """Commit a turn, then deliver its messages, so that children follow with no worker up."""
    result, targets = database.write(partial(_commit, work))
    for _ in range(_MESSAGE_ROUNDS):
        if not targets:
            break
        _, targets = database.write(partial(_commit, partial(_deliver, targets)))
    return result


def _commit(work: Callable[[Turn], T], transaction: Transaction) -> tuple[T, set[str]]:
    """Returns the work's result, and the runs that it sent messages to."""
    result = work(turn := Turn(transaction))
    return result, {target for writer in turn.write() for target, _ in writer.messages}


def _deliver(targets: set[str], turn: Turn) -> None:
    turn.lock(targets)
    for run, message in turn.take_messages(targets):
        turn.drive(run, message)
