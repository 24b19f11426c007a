"""A machine: a run whose body moves between states."""

from dataclasses import replace

from tests.model.reference.errors import StepError, require
from tests.model.reference.messages import Message
from tests.model.reference.runs import REFUSED, Run
from tests.model.reference.steps import holds, sequence
from tests.model.reference.strands import State, Strand
from tests.model.reference.syntax import listed
from tests.model.reference.tasks import Task
from tests.model.reference.waits import Wait

MACHINE = object()  # stands for the top level, where a state could be named


def transitions_in(written):
    return [{"to": each} if isinstance(each, str) else each for each in listed(written or [])]


class Interrupted(Exception):
    """A decision is dropped for now. The argument is the event or timer to decide next."""


class Timer(Wait):
    def __init__(self, path, scope, due, transition):
        super().__init__(path, scope, due)
        self.transition = {"interrupt": True} | transition
        self.is_urgent, self.sent_at = self.transition["interrupt"], due

    def fire(self):
        super().fire()
        pending = self.run.pending
        later = (
            index
            for index, each in enumerate(pending)
            if isinstance(each, Message) and self.goes_before(each)
        )
        pending.insert(next(later, len(pending)), self)

    def goes_before(self, event):
        """At the same instant either order is allowed. Only an interrupt keeps its place then."""
        return event.sent_at > self.sent_at or (
            event.sent_at == self.sent_at and not event.is_urgent
        )


class Machine(Run):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.states = self.definition["states"]
        self.current_state = self.definition.get("initial", next(iter(self.states)))
        self.pending = []  # events and fired timers, in order of arrival
        self.failure = None  # of the action or its event, while `on_error` has yet to be decided
        self.write_count = 0
        self.timers = []  # of the current state
        self.entered = self.action = self.guard = self.interrupter = None

    @property
    def here(self):
        return self.states[self.current_state]

    @property
    def is_resumable(self):
        return super().is_resumable and self.entered and "terminal" not in self.here

    def takes(self, event):
        return any(event in each.get("on", {}) for each in [self.definition, *self.states.values()])

    def advance(self):
        if self.ending and self.action:
            self.action.advance()  # keeps results that come late
        super().advance()

    def count_step(self):
        """A machine's limit counts its transitions."""

    # States

    def body(self, scope):
        self.root = scope = scope.naming(event=None, event_payload={})
        initial = self.current_state
        times = yield from scope.retrying(initial, self.due_times, MACHINE, scope)
        self.set_timers(self.definition, "", times)
        times = yield from scope.retrying(initial, self.due_times, initial, scope)
        self.enter(initial, scope, times)
        while "terminal" not in self.here:
            try:
                yield from self.decide_next()
            except Interrupted as interrupted:
                (self.interrupter,) = interrupted.args
        if self.here["terminal"] == "completed":
            yield from self.conclude(self.entered)
        self.ending = self.here["terminal"]
        if self.ending == "failed":
            reached = StepError("TerminalState").at(self.current_state)
            self.error = self.entered.local_names.get("error", reached)

    def due_times(self, state, scope):
        place = self.definition if state is MACHINE else self.states.get(state, {})
        try:
            return [scope.moment(timer["delay"]) for timer in place.get("after", [])]
        except StepError as error:
            error.step = None if state is MACHINE else state
            raise

    def set_timers(self, place, prefix, times):
        return [
            Timer(f"{prefix}after[{index}]", self.root, due, place["after"][index])
            for index, due in enumerate(times)
        ]

    def enter(self, name, scope, times):
        if self.action:
            self.action.cancel()
        for timer in self.timers:
            timer.is_over = True
        self.pending = [each for each in self.pending if each not in self.timers]
        self.current_state, self.entered, self.failure = name, scope, None
        self.timers = self.set_timers(self.here, f"states.{name}.", times)
        self.action = Strand(scope, self.act)

    # Actions

    def act(self, scope):
        self.named_event = None
        action = self.here.get("action", [])
        steps = listed({"call": action} if isinstance(action, str) else action)
        output = yield from sequence(steps, scope)
        is_single_call = len(steps) == 1 and "call" in steps[0] and "save_as" not in steps[0]
        if is_single_call and isinstance(output, str):
            self.named_event = output, {}

    def write(self, state, writes):
        writes = dict(writes)
        if "_event" in writes:
            self.named_event = writes.pop("_event"), writes.pop("_event_payload", {})
        super().write(state, writes)
        self.write_count += bool(writes)

    def follow_action(self):
        action = self.action
        error, runs_again = self.failure or (action.error, False)
        if not (error or self.named_event):
            yield from self.decide_or_fail(self.here.get("on_done"), self.root)
        elif not error and not (yield from self.decide_event(*self.named_event)):
            error, runs_again = (
                StepError("EventRefused").at(self.current_state),
                not self.could_pass,
            )
        self.failure = error and (error, runs_again)
        first_error, error = error, error and (yield from self.take_on_error(error))
        runs_again |= action.is_done and error is not first_error  # `on_error` itself has failed
        self.failure = None
        if error:
            yield from self.root.strand.fail(error, action)
            self.action = Strand(self.entered, self.act) if runs_again else action
        elif self.action is action:
            action.cancel()
            self.action = None

    def take_on_error(self, error):
        """Returns the error that fails the run, if no transition is taken."""
        transitions, scope = (
            transitions_in(self.here.get("on_error")),
            self.root.naming(error=error),
        )
        try:
            return None if (yield from self.decide(transitions, scope, None)) else error
        except StepError as failure:
            return failure.at(self.current_state)

    # Deciding

    def decide_next(self):
        if self.action:
            self.action.advance()
        is_acting = self.action and not self.action.is_done
        for event in self.held:
            if self.is_deferred(event) or (is_acting and not self.interrupts(event)):
                event.is_urgent = False
        has_ended = self.failure or (self.action and (self.action.is_done or self.action.error))
        if not self.root.strand.is_active or self.is_reviving:
            yield
        elif has_ended and not self.interrupter:
            yield from self.follow_action()
        elif cause := self.interrupter or next(filter(self.is_ready, self.pending), None):
            self.interrupter = None
            yield from self.decide_pending(cause)
        else:
            yield

    def transitions_for(self, event):
        if event in self.here.get("on", {}):
            return transitions_in(self.here["on"][event])
        shared = transitions_in(self.definition.get("on", {}).get(event))
        return [
            {"interrupt": "terminal" in self.states.get(each.get("to"), {})} | each
            for each in shared
        ]

    def is_deferred(self, event):
        return event.name in self.here.get("defer", [])

    def interrupts(self, cause):
        return cause.is_urgent and self.has_interrupting_transition(cause)

    def has_interrupting_transition(self, cause):
        transitions = (
            [cause.transition] if isinstance(cause, Timer) else self.transitions_for(cause.name)
        )
        return any(each.get("interrupt") for each in transitions)

    def is_ready(self, cause):
        is_event = isinstance(cause, Message)
        if is_event and (self.is_deferred(cause) or self.is_behind_a_timer(cause)):
            return False
        return not self.action or self.interrupts(cause)

    def accept(self, event):
        event.is_urgent = True
        event.is_urgent = self.interrupts(event) and not self.is_deferred(event)
        if expected := event.options.get("expect_state"):
            is_free = not (self.guard or self.is_paused or self.ending)
            if not (is_free and expected == self.current_state and self.is_ready(event)):
                return REFUSED
        self.pending.append(event)
        return None

    def decide_pending(self, cause):
        if isinstance(cause, Timer):
            yield from self.decide_or_fail(cause.transition, self.root, cause)
        else:
            is_taken = yield from self.decide_event(cause.name, cause.payload, cause)
            cause.outcome = "applied" if is_taken else REFUSED
        self.pending = [each for each in self.pending if each is not cause]

    def decide_event(self, name, payload, cause=None):
        """An error refuses an event."""
        scope = self.root.naming(event=name, event_payload=payload)
        self.could_pass = False
        try:
            return (yield from self.decide(self.transitions_for(name), scope, cause))
        except StepError as error:
            self.could_pass = error.step not in (None, *self.states) and not (
                error.type == "ExpressionError" and error.step.startswith("guard")
            )
            return False

    def decide_or_fail(self, written, scope, cause=None):
        return scope.retrying(
            self.current_state, self.decide, transitions_in(written), scope, cause
        )

    def decide(self, transitions, scope, cause):
        """Take the first transition that is allowed. Returns whether there was one."""
        if self.action:  # after a retry, it goes on beside the decision
            self.action.advance()
        for transition in transitions:
            if holds(transition, scope) and (yield from self.allows(transition, scope, cause)):
                yield from scope.until_active()
                if self.take(transition, scope):
                    return True
                yield from self.root.strand.fail(StepError("LimitExceeded").at(self.current_state))
                raise Interrupted(None)
        return False

    def allows(self, transition, scope, cause):
        if "guard" not in transition:
            return True
        path = transition["guard"]
        writes_before = self.write_count
        self.guard = task = Task(path.rpartition(":")[2], path, transition, scope)
        task.event = cause if isinstance(cause, Message) else None
        try:
            for _ in task.result():
                self.yield_to_interrupt(task, cause)
                yield
                if self.action:
                    self.action.advance()
        except StepError as error:
            error.step = task.name
            raise
        finally:
            self.guard, task.is_over, task.is_awaited = None, True, False
        may_be_dropped = self.write_count != writes_before or self.is_paused
        if may_be_dropped and self.world.order.asks_guard_again(self):
            raise Interrupted(cause)
        require(task.is_up_to_date, f"{task.name} has judged a state that is out of date")
        return task.outcome

    def yield_to_interrupt(self, task, cause):
        if task.due and task.is_active:
            yields_to_any = not (cause and self.has_interrupting_transition(cause))
            for other in self.pending:
                is_due = self.interrupts(other) and self.is_ready(other)
                if is_due and (yields_to_any or other.sent_at > cause.sent_at):
                    raise Interrupted(other)

    def take(self, transition, scope):
        """It happens whole or not at all. Returns False if it would pass the limit."""
        is_allowed = not self.would_pass("max_transitions", 1)
        draft = replace(scope, state=State(scope.state, outer=scope.state))
        with self.transaction(commit=is_allowed):
            self.spent["max_transitions"] += 1
            if "save_as" in transition:
                self.write(draft.state, {transition["save_as"]: scope.names["event_payload"]})
            self.write(draft.state, draft.render(transition.get("set", {})))
            steps = Strand(draft, sequence, transition.get("steps", []))
            steps.advance()
            steps.cancel()
            if steps.error:
                raise StepError(**steps.error)
            times = self.due_times(transition.get("to"), draft)
        if is_allowed:
            draft.state.hand_on()
            if "to" in transition:
                self.enter(transition["to"], scope, times)
        return is_allowed
