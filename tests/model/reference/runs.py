"""A run from its start to its end, its dealings with other runs, and steering."""

import json
from collections import Counter
from contextlib import contextmanager, suppress

from tests.model.reference.cleanup import Cleanup
from tests.model.reference.errors import StepError, require
from tests.model.reference.expressions import seconds, timestamp
from tests.model.reference.messages import Ending, Message
from tests.model.reference.steps import sequence
from tests.model.reference.strands import Scope, State, Strand, until
from tests.model.reference.syntax import listed, mappings_in
from tests.model.reference.tasks import Task
from tests.model.reference.waits import ChildWait, EventWait, Wait

REFUSED = "refused"


class Run:
    current_state = None

    def __init__(self, world, id, name, state, key, parent_id=None, slot=None):
        self.world, self.id, self.name, self.key = world, id, name, key
        self.parent_id, self.slot, self.started_at = parent_id, slot, world.now
        self.definition = world.definitions[name]
        self.limits, self.spent = self.definition.get("limits", {}), Counter()
        self.scope = Scope(self, State(state))
        self.main, self.life = Strand(self.scope, self.body), Strand(self.scope, self.live)
        self.cleanup = Cleanup(self)
        self.waits, self.events, self.inbox, self.outbox, self.watchers = [], [], [], [], []
        self.ending = self.error = self.output = self.deadline = self.owner = self.cancelled_by = (
            None
        )
        self.has_ended = self.took_effect = self.is_abandoned = False
        self.is_reviving = (
            False  # on `retry`, steps in progress go on before any that was held back
        )
        self.success_watchers = []  # waits that were frozen when they heard of its failure
        self.paused_by = set()  # None for the user, and the id of a parent that has suspended it

    # What others see

    @property
    def names(self):
        run = {
            "id": self.id,
            "name": self.name,
            "version": self.definition.get("version"),
            "status": self.ending or "running",
            "parent_id": self.parent_id,
            "started_at": timestamp(self.started_at),
            "scheduled_at": self.slot and timestamp(self.slot),
        }
        return {"run": run, "now": timestamp(self.world.now)}

    @property
    def is_paused(self):
        return bool(self.paused_by)

    @property
    def is_suspended(self):
        return any(self.paused_by)

    @property
    def status(self):
        return self.ending if self.has_ended else "paused" if self.is_paused else "going"

    @property
    def result(self):
        return self.output if "output" in self.definition else dict(self.scope.state)

    @property
    def is_resumable(self):
        """Whether it has failed, and its steps could go on."""
        return self.status == "failed" and not self.cleanup.compensation

    @property
    def is_restartable(self):
        """Whether its parent has cancelled it, and could go on inside it."""
        return self.status == "cancelled" and self.cancelled_by and not self.cleanup.compensation

    @property
    def can_retry(self):
        return bool(self.is_resumable or (self.has_ended and self.cleanup.failed_compensations))

    @property
    def offers_retry(self):
        is_unwanted = self.is_abandoned and self.is_resumable and not self.took_effect
        return self.can_retry and not is_unwanted

    @property
    def held(self):
        return [event for event in self.events if event.outcome == "held"]

    @property
    def children(self):
        waits = (wait for wait in self.waits if isinstance(wait, ChildWait))
        return [wait for wait in waits if not wait.ending or wait.must_end_again]

    def is_behind_a_timer(self, event):
        """An event never beats a timer that was due before it was sent."""
        timers = (wait for wait in self.waits if wait.due and not isinstance(wait, Task))
        return any(timer.is_active and timer.due < event.sent_at for timer in timers)

    def takes(self, event):
        return any(event in listed(each.get("wait_for")) for each in mappings_in(self.definition))

    # Its life

    def advance(self):
        if self.ending:
            self.main.advance()  # keeps results that come late
        self.life.advance()
        if self.is_reviving:
            self.is_reviving = False
            self.life.advance()
        self.steer_children()
        for run, message in self.outbox:
            run.inbox.append(message)
        self.outbox = []

    def steer_children(self):
        for wait in self.waits:
            if isinstance(wait, ChildWait):
                wait.steer_child()

    def body(self, scope):
        yield from sequence(self.definition["steps"], scope)
        yield from self.conclude(scope)

    def conclude(self, scope):
        self.took_effect = True
        yield from scope.until_active()
        self.took_effect = True  # a retry may have cleared it meanwhile
        self.output = yield from scope.retrying(
            "output", scope.render, self.definition.get("output")
        )

    def live(self, scope):
        if "deadline" in self.definition:
            due = self.world.now + seconds(self.definition["deadline"])
            self.deadline = Wait("deadline", scope, due)
        yield from until(self.knows_ending)
        self.paused_by &= {None}  # a child cleans up even if it was suspended
        if self.deadline:
            self.deadline.is_over = True
        yield from self.end_after(self.cleanup.all(), scope)

    def knows_ending(self):
        if self.deadline and self.deadline.has_fired:
            self.main.error = StepError("DeadlineExceeded").at(None)
        advanced = None
        while advanced is not self.main:  # `stop` replaces it
            advanced = self.main
            advanced.advance()
        if self.main.error:
            self.ending, self.error = "failed", self.main.error
        elif self.main.is_done:
            self.ending = self.ending or "completed"
        return self.ending

    def end_after(self, cleanup, scope):
        yield from cleanup
        if self.ending != "completed":
            with suppress(StepError):  # for its parent, in case it took effect
                self.output = self.scope.render(self.definition.get("output"))
        self.has_ended, self.paused_by = True, set()
        if not self.is_resumable:
            for event in self.held:
                event.outcome = REFUSED
        owners = [self.owner] if self.owner and self.owner.child is self else []
        for wait in owners + self.watchers:
            self.report_to(wait)
        self.watchers = []
        for wait in self.success_watchers if self.ending == "completed" else []:
            self.report_to(wait)

    def watch_for_success(self, wait):
        if self.status == "completed":
            self.report_to(wait)
        elif wait not in self.success_watchers:
            self.success_watchers.append(wait)

    def watch(self, wait):
        if self.has_ended:
            self.report_to(wait)
        else:
            self.watchers.append(wait)

    def report_to(self, wait):
        took_effect = self.took_effect and not self.cleanup.compensation
        undo_error = self.cleanup.failed_compensations and self.cleanup.undo_error
        ending = Ending(
            self.id,
            self.ending,
            self.result,
            self.error,
            self.is_resumable and not self.is_abandoned,
            took_effect,
            undo_error,
        )
        wait.run.inbox.append(Message("run_ended", self.id, payload=ending, options={"wait": wait}))

    def wish_for_child(self, wait):
        """What the child of a step is to be told, if anything."""
        strand, cleanup = wait.scope.strand, self.cleanup
        if strand.is_cancelled or self.main not in strand.lineage:
            return "cancel" if strand.is_cancelled else None
        if not self.ending:
            return "suspend" if self.is_suspended or strand.is_stopped else None
        is_late = self.deadline and self.deadline.has_fired
        compensates = cleanup.compensation or cleanup.must_compensate
        if (
            self.ending == "cancelled"
            or is_late
            or compensates
            or cleanup.was_aborted
            or self.is_abandoned
        ):
            return "cancel"
        is_open = cleanup.may_compensate and wait.told in (None, "suspend")
        return "cancel" if is_open and self.world.order.is_cancelled_next(wait.child) else "suspend"

    # What its steps do

    def write(self, state, writes):
        self.check_size(state, writes)
        state.write(writes)

    def check_size(self, state, writes):
        limit = self.limits.get("max_state_bytes")
        kept = {key: value for key, value in writes.items() if not key.startswith("_event")}
        if limit and kept and len(json.dumps(state | kept, separators=(",", ":"))) > limit:
            raise StepError("LimitExceeded")

    def would_pass(self, limit, amount):
        return not self.ending and self.spent[limit] + amount > self.limits.get(limit, 10**9)

    def spend(self, limit, amount):
        if self.would_pass(limit, amount):
            raise StepError("LimitExceeded")
        self.spent[limit] += amount

    def count_step(self):
        self.spend("max_transitions", 1)

    def stop(self):
        self.main.cancel()
        self.main = Strand(self.scope, self.conclude)

    def start(self, name, payload, key=None):
        state, key = self.world.admit(name, payload, key)
        self.spend("max_started_workflows", 1)
        return self.world.create(self.world.order.next_id(self), name, state, key, self.id)

    def send(self, target, event, payload):
        run = self.world.find(target)
        if self.world.order.ends_first(run, self, event) or not run.takes(event):
            raise StepError("EventRefused")
        self.spent["sends"] += 1
        self.post(run, "event", name=event, payload=payload)

    def post(self, run, kind, **fields):
        self.outbox.append((run, Message(kind, self.id, self.world.now, **fields)))

    @contextmanager
    def transaction(self, commit=True):
        """If it raises, the runs that it started and the events that it sent are undone."""
        before = list(self.outbox), dict(self.world.runs), self.spent.copy()
        try:
            yield
            before = None if commit else before
        finally:
            if before:
                self.outbox, self.world.runs, self.spent = before

    # Messages

    def receive(self, message):
        self.inbox.remove(message)
        message.outcome = getattr(self, f"on_{message.kind}")(message) or message.outcome or "done"

    def on_run_ended(self, message):
        message.options["wait"].learn(message.payload)

    def is_duplicate(self, event):
        keys = (each.options.get("event_key") for each in self.events if each.outcome != REFUSED)
        return event.options.get("event_key", "no key") in keys

    def on_event(self, event):
        if self.is_duplicate(event):
            return "duplicate"
        self.events.append(event)
        if self.has_ended or not self.takes(event.name) or not self.world.fits(self, event):
            return REFUSED
        event.outcome = "held"
        return self.accept(event)

    def accept(self, event):
        """The step that has waited longest gets the first look."""
        for wait in self.waits:
            if isinstance(wait, EventWait):
                wait.take_held()

    def on_pause(self, message):
        if self.status != "going":
            return REFUSED
        self.paused_by.add(None)
        return None

    def on_suspend(self, message):
        if not self.ending:
            self.paused_by.add(message.sender)

    def on_abandon(self, message):
        if self.ending:
            self.is_abandoned = self.is_abandoned or self.is_resumable
        elif not self.is_abandoned:  # its user has retried it
            self.on_cancel(message)

    def on_resume(self, message):
        if message.sender not in self.paused_by or (self.is_suspended and not message.sender):
            return REFUSED
        self.paused_by.remove(message.sender)
        return None

    def on_cancel(self, message):
        is_forced, is_cleaning_up = message.options.get("force"), self.ending and not self.has_ended
        if (self.has_ended and not self.is_resumable) or (is_cleaning_up and not is_forced):
            return REFUSED
        require(not (self.is_resumable and message.options.get("spares")), "it stays failed")
        if self.has_ended and self.is_abandoned and self.took_effect and not message.sender:
            return REFUSED
        if not is_cleaning_up:
            self.ending, self.error, self.cancelled_by = "cancelled", None, message.sender
        self.main.error = self.main.error or StepError("Cancelled").at(None)
        self.has_ended, self.paused_by = False, set()
        self.life.cancel()
        if is_forced:
            self.cleanup.abort()
        self.life = Strand(self.scope, self.end_after, [] if is_forced else self.cleanup.all())
        return None

    def on_retry(self, message):
        if not (self.can_retry or (self.is_restartable and message.sender)):
            return REFUSED
        self.has_ended, self.is_reviving = False, True
        if self.cleanup.failed_compensations:
            self.life = Strand(self.scope, self.end_after, self.cleanup.compensate_again())
            return None
        self.ending = self.error = self.cleanup.error = self.cleanup.was_aborted = None
        self.main.revive()
        if self.main.is_done:  # only `finally` had failed
            self.main = Strand(self.scope, self.conclude)
        self.took_effect, self.is_abandoned = False, self.is_abandoned and not message.sender
        self.life, self.deadline = Strand(self.scope, self.live), None
        self.steer_children()
        return None
