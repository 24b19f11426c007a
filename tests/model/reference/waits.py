"""What a step can wait for: a timer, events and other runs."""

from contextlib import suppress

from tests.model.reference.errors import StepError, require
from tests.model.reference.strands import until
from tests.model.reference.syntax import listed, name_of, needed


class Wait:
    """One execution of a step that waits. Inputs find it by its name and its items' indexes."""

    is_queued = was_revived = False

    def __init__(self, name, scope, due=None):
        self.name, self.scope, self.run = name, scope, scope.run
        self.due, self.has_fired, self.is_over = due, False, False
        self.run.waits.append(self)

    @property
    def is_active(self):
        return not self.is_over and self.scope.strand.is_active

    def fire(self):
        require(self.is_active and self.due is not None, f"{self.name} has no timer running")
        require(self.due <= self.run.world.now, f"{self.name} is due only at {self.due}")
        self.due, self.has_fired = None, True


class TimedWait(Wait):
    def __init__(self, step, scope):
        due = scope.moment(step["timeout"]) if "timeout" in step else None
        super().__init__(name_of(step), scope, due)
        self.step = step

    def until(self, condition):
        yield from until(lambda: self.has_fired or condition())
        self.is_over = True
        if self.has_fired:
            raise StepError("Timeout")


class EventWait(TimedWait):
    def __init__(self, step, scope, payloads):
        super().__init__(step, scope)
        self.events, self.payloads = listed(step["wait_for"]), payloads

    def take_held(self):
        """Returns whether it has enough."""
        need = needed(self.step, len(self.events))
        for event in list(self.run.held):
            if self.is_active and len(self.payloads) < need and self.wants(event):
                self.payloads[event.name], event.outcome = event.payload, "applied"
        return len(self.payloads) >= need

    def wants(self, event):
        if event.name not in self.events or event.name in self.payloads:
            return False
        is_in_time = not self.run.is_behind_a_timer(event)
        with suppress(StepError):
            scope = self.scope.naming(event=event.name, event_payload=event.payload)
            return is_in_time and scope.evaluate(self.step.get("match", True))
        return False


class RunsWait(TimedWait):
    def __init__(self, step, scope, ids):
        super().__init__(step, scope)
        self.endings, self.unwatched = {}, list(ids)

    def watch(self):
        while self.unwatched and not self.scope.strand.is_stopped:
            self.run.world.runs[self.unwatched.pop()].watch(self)

    def awaits(self, id, status):
        return id not in self.endings and (status == "completed" or id not in self.unwatched)

    def learn(self, ending):
        if ending.status == "completed" or not self.scope.strand.is_stopped:
            self.endings.setdefault(ending.id, ending)
            self.unwatched = [id for id in self.unwatched if id != ending.id]
        else:  # it is asked about again after a retry, but its success is kept at any time
            self.unwatched.append(ending.id)
            self.run.world.runs[ending.id].watch_for_success(self)


class ChildWait(Wait):
    """The child belongs to this wait, and is suspended, cancelled and retried along with it."""

    def __init__(self, step, scope):
        super().__init__(name_of(step), scope)
        self.step, self.undo, self.is_early = step, None, False
        self.must_end_again = False  # it had failed, and is now being cancelled

    def follow(self, child):
        self.child, self.ending, self.told, self.has_failed = child, None, None, False
        was_early, child.owner = self.is_early, self
        # A retry that finds the child cleaning up is repeated once it has ended.
        self.is_early = not was_early and child.ending == "failed" and not child.has_ended
        reports = [each for each in self.run.inbox if each.options.get("wait") is self]
        for report in [] if was_early else reports:
            will_go_on = report.payload.can_retry or report.payload.undo_error or child.is_resumable
            if will_go_on or report.sender != child.id:  # the report is out of date
                self.run.inbox.remove(report)

    def awaits(self, id, status):
        return id == self.child.id and not (self.ending and self.ending.status == status)

    def learn(self, ending):
        self.ending, strand, cleanup = ending, self.scope.strand, self.run.cleanup
        self.must_end_again = False
        if ending.can_retry and self.told in ("cancel", "abandon"):  # it was cleaning up by then
            self.told = None
            self.child.inbox[:] = [it for it in self.child.inbox if not it.options.get("spares")]
        has_failed = self.has_failed or self.undo
        is_too_late = strand.is_stopped and ending.status == "cancelled" and not has_failed
        self.is_success = ending.took_effect and (ending.status == "completed" or is_too_late)
        cleanup.error = ending.undo_error or cleanup.error
        if ending.took_effect and (strand.is_cancelled or not self.is_success):
            self.undo = cleanup.remember_late(self.step, self.scope, ending.output) or self.undo
        elif (
            not (ending.took_effect or cleanup.compensation) and self.undo in cleanup.compensations
        ):
            cleanup.compensations.remove(self.undo)  # the child has undone its steps itself

    def is_first_undo_error(self, ending):
        return ending.undo_error and not (self.ending and self.ending.undo_error)

    def has_heard(self, ending):
        return self.ending and (self.ending.id, self.ending.status) == (ending.id, ending.status)

    def has_output(self):
        return self.ending and self.is_success

    def steer_child(self):
        wish = self.run.wish_for_child(self)
        if self.ending and not (wish == "cancel" and self.ending.can_retry):
            return
        if self.ending and (self.run.ending != "cancelled" or self.scope.strand.is_cancelled):
            wish = "abandon"  # it stays failed, but lets go of its own children
        if self.told not in ("cancel", wish):
            self.told, self.must_end_again = wish, bool(self.ending) and wish == "cancel"
            is_dropped = self.run.ending != "cancelled" or self.scope.strand.is_cancelled
            options = {"spares": wish == "cancel" and is_dropped}  # a child that has failed
            self.run.post(self.child, wish or "resume", options=options)
