"""The exceptions that users catch, and the two that handlers raise."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any


class QueuetyError(Exception):
    """The base of everything queuety raises. Its text names the cause and the fix."""


class NotFound(QueuetyError):
    """No such run, definition, entry, artifact or schedule."""


class NoDatabase(NotFound):
    """The database has no file or no tables yet."""


class InvalidInput(QueuetyError):
    """A payload or an argument is not acceptable. Nothing was changed."""


class InvalidDefinition(QueuetyError):
    """Definition files have errors. Nothing was stored."""

    def __init__(self, message: str, problems: Iterable[Any] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)


class Refused(QueuetyError):
    """The request is well formed, but the run or the database is in no state for it."""


class EventRefused(Refused):
    """A run did not accept an event."""

    def __init__(
        self, message: str, current_state: str | None = None, available_events: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.current_state = current_state
        self.available_events = list(available_events)


class WaitTimeout(QueuetyError, TimeoutError):
    """A run did not end in the time that the caller allowed."""


class DatabaseError(QueuetyError):
    """The database can't be opened, read or written."""


class PermanentError(Exception):
    """Raised by a handler to fail its step with no retry."""


class RetryLater(Exception):
    """Raised by a handler to run again after a duration, without using an attempt."""

    def __init__(self, after: float | str | timedelta) -> None:
        super().__init__(after)
        self.after = after


class StepError(QueuetyError):
    """A fault that another attempt can't mend, so it fails the step at once."""


class ExpressionError(StepError):
    """An expression can't be parsed or evaluated."""

    def __init__(self, message: str, names: frozenset[str] | None = None) -> None:
        super().__init__(message)
        self.names = names  # the scope's names that the failing part reads, if known


class NotJson(StepError):
    """A value has no JSON form."""


class BadArgument(StepError):
    """A handler's parameter has no value, or one that doesn't fit its annotation."""


class LimitExceeded(StepError):
    """A run went past one of its `limits`."""


class ValueUnreadable(Exception):
    """A large value of the state could not be read. That is never the fault of what needed it."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(str(cause))
        self.orig = getattr(cause, "orig", cause)  # the driver's error, by SQLAlchemy's name for it


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing where no choice is close."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""
