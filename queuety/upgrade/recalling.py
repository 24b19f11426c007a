"""Gives a replay the values of expressions from a history of format 0001, without evaluating.

Each function here answers for one kind of expression. It gives the value that the history shows,
or raises the failure that it shows, or gives a stand-in if the value no longer matters. Only where
none of these can be done does it give `UNSET`, and the expression is evaluated again.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import UNSET
from msgspec.json import encode

from queuety.definitions import steps
from queuety.definitions.expressions import Expression, Scope
from queuety.definitions.model import Definition, Machine, Transition
from queuety.definitions.payloads import PayloadSchema
from queuety.engine.events import check_event
from queuety.engine.frame import Failure
from queuety.engine.steps.groups import NEED_NOT_MET
from queuety.errors import ExpressionError, LimitExceeded, NotJson, StepError
from queuety.records import entries, ids, inputs
from queuety.upgrade.old_history import OldHistory
from queuety.values import Json

Recall = Callable[[OldHistory, Any, Scope], Json]

_FAULTS_OF_EXPRESSIONS = {kind.__name__ for kind in (ExpressionError, LimitExceeded, NotJson)}


class _Recalled(Expression):
    def __init__(self, original: Expression, recall: Callable[[Scope], Json]) -> None:
        super().__init__(original.source, bare=original.bare)
        self.original, self._recall = original, recall

    def evaluate(self, scope: Scope) -> Json:
        return self.original.evaluate(scope) if (value := self._recall(scope)) is UNSET else value

    def holds(self, scope: Scope) -> bool:
        value = self._recall(scope)
        return self.original.holds(scope) if value is UNSET else bool(value)


class _RecalledSchema(PayloadSchema):
    """Format 0001 filled in defaults, and left the values that were sent as they were."""

    def check(self, payload: Json, name: str = "payload") -> Json:
        return _with_values_of(payload, super().check(payload, name))


def _with_values_of(sent: Json, filled: Json) -> Json:
    if isinstance(sent, dict):
        return filled | {key: _with_values_of(sent[key], filled[key]) for key in sent}
    if isinstance(sent, list):
        return [*map(_with_values_of, sent, filled), *filled[len(sent) :]]
    return sent


def recall_values(definition: Definition, history: OldHistory, output: Json) -> None:
    """Replace the definition's expressions, in place. `output` is the run's last, or `UNSET`."""

    def put(holder: object, field: str, recall: Recall, subject: object) -> None:
        if (original := getattr(holder, field)) is not None:
            recalled = _Recalled(original, partial(recall, history, subject))
            object.__setattr__(holder, field, recalled)

    put(definition, "output", _output, output)
    schemas = {name: it and _RecalledSchema(it.schema) for name, it in definition.events.items()}
    object.__setattr__(definition, "events", schemas)
    for step in definition.steps.values():
        for field, recall in {"condition": _step_if, **_OF_STEPS.get(type(step), {})}.items():
            put(step, field, recall, step)
        if isinstance(step, steps.Call):
            object.__setattr__(step, "policy", replace(step.policy))  # steps may share one
            put(step.policy, "concurrency_group", _group, step)
    for transition in definition.transitions.values() if isinstance(definition, Machine) else ():
        for field, recall in _OF_TRANSITIONS.items():
            put(transition, field, recall, transition)


def _output(history: OldHistory, last_output: Json, scope: Scope) -> Json:
    error = history.error_ahead() or {}
    if (error.get("step"), error.get("type")) == ("output", ExpressionError.__name__):
        raise ExpressionError(error["message"])
    return last_output if history.is_final_course() else UNSET


# Steps


def _raise_failure(history: OldHistory, step: steps.Step) -> None:
    if failure := history.failure_of(step):
        raise failure


def _step_if(history: OldHistory, step: Any, scope: Scope) -> Json:
    if isinstance(history.upcoming(), entries.StepSkipped):
        return False
    failure = history.failure_of(step, 2)
    if failure and failure.type in _FAULTS_OF_EXPRESSIONS:
        try:  # the history doesn't say whether the fault was in the `if` or in the step
            step.condition.original.holds(scope)
        except StepError:
            raise failure from None
    return True


def _set(history: OldHistory, step: steps.Set, scope: Scope) -> Json:
    _raise_failure(history, step)
    entry = history.upcoming()
    return entry.output if isinstance(entry, entries.StepCompleted) else UNSET


def _fail(history: OldHistory, step: steps.Fail, scope: Scope) -> Json:
    _raise_failure(history, step)
    return UNSET


def _for_other_run(history: OldHistory, step: steps.Step, scope: Scope) -> Json:
    """A replay starts and sends nothing, so any payload, key or target will do."""
    if (failure := history.failure_of(step)) and failure.type == ExpressionError.__name__:
        raise failure
    return []


def _group(history: OldHistory, step: steps.Call, scope: Scope) -> Json:
    _raise_failure(history, step)
    return "" if history.is_over(history.ticket) else UNSET


def _wait_length(history: OldHistory, step: steps.Step, scope: Scope) -> Json:
    """The history shows when a timer fired, but not when it was due."""
    _raise_failure(history, step)
    return 0 if history.is_over(history.ticket) else UNSET


def _until(history: OldHistory, loop: steps.Repeat, scope: Scope) -> bool:
    if (failure := history.failure_of(loop)) and "max_iterations" not in str(failure):
        raise failure
    entry = history.upcoming()
    return isinstance(entry, entries.StepCompleted) and history.is_about(entry, loop)


def _while(history: OldHistory, loop: steps.Repeat, scope: Scope) -> bool:
    return not _until(history, loop, scope)


def _match(history: OldHistory, step: steps.WaitFor, scope: Scope) -> Json:
    entry = history.upcoming()
    if history.failure_of(step) or not scope:
        return UNSET
    if isinstance(entry, entries.MatchFailed) and entry.event == scope["event"]:
        raise ExpressionError(entry.reason, frozenset({"event_payload"}))
    if not isinstance(entry, entries.EventTaken) or entry.step != step.name:
        return False
    sent: Any = history.timeline[entry.of]
    taken = sent.event, check_event(history.run.definition, sent.event, sent.payload)
    if taken != (scope["event"], scope["event_payload"]):
        return False
    return _is_taker(history, step, scope)


def _is_taker(history: OldHistory, step: steps.WaitFor, scope: Scope) -> Json:
    """The history names only the step that took an event. That step's end tells its strand."""
    definition = history.run.definition
    if "index" not in scope and sum(it.name == step.name for it in definition.steps.values()) == 1:
        return True
    end = history.upcoming(2)
    if not isinstance(end, entries.StepCompleted) or (start := history.start_of(end)) is None:
        return UNSET
    indexes = ids.item_indexes(start.strand)
    if start.path != step.path or (indexes and indexes[-1] != scope["index"]):
        return False
    return True if len(indexes) <= 1 else UNSET


def _items(history: OldHistory, step: Any, scope: Scope) -> Json:
    if (failure := history.failure_of(step)) and failure.type != NEED_NOT_MET:
        raise failure
    ticket = history.ticket
    shown, count = dict(_shown_items(history, step)), _item_count(history, step)
    if count is not None and (
        len(shown) == count or (history.is_over(ticket) and not _needs_items(history, step))
    ):
        return [shown.get(index) for index in range(count)]
    items = step.items.original.evaluate(scope)
    if isinstance(items, list) and not _agree(items, shown, count):
        raise Failure("Refused", "the list is another today")  # which the history doesn't show
    return items


def _agree(items: list[Json], shown: dict[int, Json], count: int | None) -> bool:
    is_as_long = count in (None, len(items)) and len(items) > max(shown, default=-1)
    return is_as_long and all(is_same_json(items[index], item) for index, item in shown.items())


def is_same_json(one: Json, other: Json) -> bool:
    return encode(one, order="sorted") == encode(other, order="sorted")


def _item_count(history: OldHistory, step: steps.ForEach) -> int | None:
    """It is known if the step went through all its items, then or later."""
    kinds = set(map(type, history.follow_ups(history.ticket)))
    if step.need != "all" or entries.StepCompleted not in kinds or entries.ErrorCaught in kinds:
        return None
    return max((_index(entry) + 1 for entry in history.of_items(history.ticket)), default=0)


def _shown_items(history: OldHistory, step: steps.ForEach) -> Iterator[tuple[int, Json]]:
    """The items that a handler was given whole, each with its index."""
    name, whole = step.item_name, f"{{{{{step.item_name}}}}}"
    for attempt in history.of_items(history.ticket):
        if isinstance(attempt, inputs.Attempt) and attempt.input:
            start: Any = history.timeline[attempt.of]
            call: Any = history.run.definition.steps[start.path]
            sources = {name: whole} | {key: it.source for key, it in call.arguments.items()}
            for key, source in sources.items():
                if key in attempt.input and str(source).replace(" ", "") == whole:
                    yield _index(attempt), attempt.input[key]


def _needs_items(history: OldHistory, step: steps.ForEach) -> bool:
    """Whether a compensation keeps an item, or an expression that is evaluated may read one."""
    return any(
        isinstance(each, steps.ForEach) or each.compensate or getattr(each, "match", None)
        for each in step.body.walk()
    ) or any(isinstance(it, entries.StepFailed) for it in history.of_items(history.ticket))


def _index(entry: Any) -> int:
    return ids.item_indexes(entry.strand)[-1]


# Transitions


def _next_transition(history: OldHistory) -> entries.TransitionTaken | None:
    entry = history.upcoming(2 if isinstance(history.upcoming(), entries.EventTaken) else 1)
    return entry if isinstance(entry, entries.TransitionTaken) else None


def _next_choice(history: OldHistory) -> Transition | None:
    """The transition that is taken next, or whose guard is asked next."""
    machine: Any = history.run.definition
    if taken := _next_transition(history):
        return machine.transitions.get(taken.path)  # type: ignore[no-any-return]
    path = getattr(history.upcoming(), "path", None)
    return next(
        (it for it in machine.transitions.values() if it.guard and it.guard.path == path), None
    )


def _transition_if(history: OldHistory, transition: Transition, scope: Scope) -> Json:
    run, entry, chosen = history.run, history.upcoming(), _next_choice(history)
    if isinstance(entry, entries.EventHeld) and ids.MAIN in run.position.strands:
        return not transition.interrupt  # either way, the event waits for the action to end
    if ids.MAIN in run.position.strands and run.position.inbox and not transition.interrupt:
        return True if chosen is transition else UNSET  # it may have been held, with no entry
    if chosen is transition:
        return True
    is_passed_over = (
        (chosen is not None and _are_alternatives(chosen, transition))
        or (isinstance(entry, entries.EventRejected) and "does not hold" in entry.reason)
        # With compensations, a machine that fails writes nothing until it has settled.
        or (isinstance(entry, inputs.Input | None) and not run.definition.compensates)
    )
    return False if is_passed_over else UNSET


def _are_alternatives(one: Transition, other: Transition) -> bool:
    return isinstance(one.location[-1], int) and one.location[:-1] == other.location[:-1]


def _transition_set(history: OldHistory, transition: Transition, scope: Scope) -> Json:
    if isinstance(entry := history.upcoming(), entries.EventRejected):
        raise Failure("EventRefused", entry.reason)
    taken = _next_transition(history)
    return taken.writes if taken and taken.path == transition.path else UNSET


def _timer_due(history: OldHistory, transition: Transition, scope: Scope) -> Json:
    entry = history.upcoming()
    return entry.until if isinstance(entry, entries.TimerSet) else UNSET


_OF_STEPS: dict[type[steps.Step], dict[str, Recall]] = {
    steps.Set: {"values": _set},
    steps.Fail: {"error": _fail},
    steps.Repeat: {"until": _until, "while_": _while},
    steps.ForEach: {"items": _items},
    steps.Delay: {"until": _wait_length},
    steps.WaitFor: {"timeout": _wait_length, "match": _match},
    steps.WaitForRuns: {"timeout": _wait_length, "runs": _for_other_run},
    steps.Child: {"payload": _for_other_run},
    steps.Start: dict.fromkeys(("payload", "key"), _for_other_run),
    steps.Send: dict.fromkeys(("event", "target", "payload"), _for_other_run),
}
_OF_TRANSITIONS: dict[str, Recall] = {
    "condition": _transition_if,
    "values": _transition_set,
    "delay": _timer_due,
}
