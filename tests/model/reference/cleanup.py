"""What a run does once it knows how it will end: compensation, `on_failure` and `finally`."""

from tests.model.reference.errors import StepError, require
from tests.model.reference.steps import sequence
from tests.model.reference.strands import Scope, State, Strand, until
from tests.model.reference.syntax import mappings_in, writes_of


class Cleanup:
    def __init__(self, run):
        self.run, self.definition = run, run.definition
        self.compensations, self.failed_compensations, self.remembered = [], [], []
        self.next_block = self.strand = self.compensation = self.error = self.undo_error = None
        self.is_settling = self.was_aborted = False

    def remember(self, step, scope, state=None):
        """A step has succeeded."""
        if (
            "compensate" in step
            and (id(step), scope.strand, scope.local_names) not in self.remembered
        ):
            self.remembered += [(id(step), scope.strand, scope.local_names)] if state else []
            scope = Scope(self.run, State(state or scope.state), local_names=scope.local_names)
            self.compensations.append(Strand(scope, sequence, step["compensate"]))
            return self.compensations[-1]
        return None

    def remember_late(self, step, scope, output):
        """A step that was cancelled too late changes no state, but is still to be compensated."""
        return self.remember(step, scope, scope.state | writes_of(step, output))

    @property
    def may_compensate(self):
        on_failure = self.definition.get("compensate_on_failure", True)
        is_wanted = {"failed": on_failure, "cancelled": True}.get(self.run.ending)
        return is_wanted and any("compensate" in each for each in mappings_in(self.definition))

    @property
    def must_compensate(self):
        return self.compensations and self.may_compensate

    def all(self):
        run = self.run
        self.is_settling, self.strand = True, None
        yield from until(lambda: not self.is_settling)
        if run.ending == "completed":
            if error := (yield from self.hook("finally")):
                run.ending, run.error = "failed", error
                yield from self.hook("on_failure")
        else:
            yield from self.compensate()
            if run.ending == "failed":
                yield from self.hook("on_failure")
            yield from self.hook("finally")
        yield from self.before("end")

    def before(self, block):
        """Wait for what the last block has cancelled. `begin` says when that has stopped."""
        self.next_block = block
        yield from until(lambda: not self.next_block)

    def begin(self, block):
        if self.next_block == block:
            for wait in self.run.children if self.strand else []:
                is_left = self.strand in wait.scope.strand.lineage
                require(not is_left, f"the child of {wait.name} has not ended")
            self.next_block = None

    def settle(self):
        """Its handlers and its cancelled children have stopped."""
        hooks = {"finally", "on_failure"} if self.run.ending == "failed" else {"finally"}
        if self.must_compensate or hooks & self.definition.keys():
            for wait in self.run.children:
                require(wait.told != "cancel", f"the child of {wait.name} has not ended")
        self.is_settling = False

    def compensate(self):
        while self.must_compensate:
            self.compensation = "running"
            strand = self.compensations.pop()
            strand.revive()
            if error := (yield from self.see_through("compensating", strand)):
                self.undo_error = error
                self.failed_compensations.append(strand)
        if self.compensation:
            self.compensation = "failed" if self.failed_compensations else "completed"

    def compensate_again(self):
        self.compensations += reversed(self.failed_compensations)
        self.failed_compensations, self.error, self.strand = [], None, None
        yield from self.compensate()
        yield from self.before("end")

    def hook(self, key):
        if key not in self.definition:
            return None
        scope = self.run.scope.naming(error=self.run.error)
        return (yield from self.see_through(key, Strand(scope, sequence, self.definition[key])))

    def see_through(self, block, strand):
        """Returns its error, if it fails."""
        self.upcoming = strand
        yield from self.before(block)
        self.strand = strand
        yield from strand.finish()
        strand.cancel()
        if self.run.ending != "completed":  # otherwise it becomes the run's own error
            self.error = strand.error or self.error
        return strand.error

    def abort(self):
        self.strand = self.upcoming if self.next_block == "compensating" else self.strand
        self.is_settling, self.was_aborted, self.next_block = False, True, None
        if self.strand:
            self.strand.cancel()
        if self.compensation == "running":
            self.compensation, self.error = "failed", StepError("Cancelled").at(None)
            self.undo_error = self.error
            self.failed_compensations.append(self.strand)
