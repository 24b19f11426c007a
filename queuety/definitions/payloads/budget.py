"""A bound on the work of one check. A few lines of `$ref` can ask for billions of steps."""

from contextvars import ContextVar

from queuety.definitions.payloads import BadSchema
from queuety.values import Json

_FREE_STEPS = 200_000
_STEPS_PER_BYTE = 100
_TOO_MUCH = "Its references or defaults multiply into too many steps. Make them simpler."

_current: ContextVar["Budget"] = ContextVar("budget")


class Budget:
    """The steps that one check may take. It grows with the payload, so linear work always fits."""

    def __init__(self, size: int) -> None:
        self.left = _FREE_STEPS + _STEPS_PER_BYTE * size

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, kind: object, *_: object) -> None:
        _current.reset(self._token)
        # The validator swallows an error in `CountingKeyword` as a failed keyword, so its verdict
        # is wrong once the budget is spent.
        if self.left < 0 or kind is RecursionError:
            raise BadSchema(_TOO_MUCH) from None


def spend(steps: int = 1) -> None:
    budget = _current.get()
    budget.left -= steps
    if budget.left < 0:
        raise BadSchema(_TOO_MUCH)


class CountingKeyword:
    """A custom keyword that spends a step of the budget each time that the validator meets it."""

    def __init__(self, *_: object) -> None:
        pass

    def validate(self, _: Json) -> None:
        spend()
