"""Lines of control within a run, and what their steps can see."""

from dataclasses import dataclass, field, replace

from tests.model.reference import expressions
from tests.model.reference.errors import StepError

SKIPPED = object()  # the output of a step whose `if` doesn't hold
REMOVED = object()  # what `unset` writes


class State(dict):
    """Remembers its writes, so that a branch can hand them on to the state around it."""

    def __init__(self, values, outer=None):
        super().__init__(values)
        self.writes, self.outer = {}, outer

    def write(self, writes):
        self.writes |= writes
        self.update(writes)
        for key, value in writes.items():
            if value is REMOVED:
                del self[key]

    def hand_on(self):
        self.outer.write(self.writes)


class Strand:
    """One coroutine. A failure suspends it in place, so that `retry` can resume it."""

    def __init__(self, scope, work, *arguments, **changes):
        self.scope = replace(scope, strand=self, **changes)
        self.coroutine = work(*arguments, self.scope)
        self.lineage, self.children, self.tasks = [self], [], []
        if parent := scope.strand:
            self.lineage += parent.lineage
            parent.children.append(self)
        self.is_done = self.was_cancelled = self.was_revived = False
        self.output = self.error = None

    def advance(self):
        try:
            if not (self.is_done or self.was_cancelled):
                next(self.coroutine)
        except StopIteration as end:
            self.is_done, self.output = True, end.value

    def finish(self):
        """Wait until it is done or has failed."""
        self.advance()
        while not (self.is_done or self.error):
            yield
            self.advance()

    def fail(self, error, within=None, unless=bool):
        """Wait for a retry. Results that still arrive `within` it are kept."""
        self.error = error
        while self.error and not unless():
            yield
            if within and self.error:
                within.advance()
        error.is_mended = bool(self.error)

    def cancel(self):
        self.was_cancelled = True

    def revive(self, was_cancelled=False):
        was_cancelled |= self.was_cancelled
        self.error, self.was_cancelled, self.was_revived = None, False, True
        for task in self.tasks if was_cancelled else []:
            task.revive()
        for child in self.children:
            if not child.was_cancelled:
                child.revive(was_cancelled)

    @property
    def is_cancelled(self):
        return any(each.was_cancelled for each in self.lineage)

    @property
    def is_stopped(self):
        return any(each.was_cancelled or each.error or each.is_done for each in self.lineage)

    @property
    def is_active(self):
        return not (self.is_stopped or self.scope.run.is_paused)


@dataclass(frozen=True)
class Scope:
    run: object
    state: State
    strand: Strand = None
    local_names: dict = field(default_factory=dict)
    indexes: tuple = ()  # of the for_each items around it

    @property
    def names(self):
        return self.run.names | {"state": dict(self.state)} | self.local_names

    def naming(self, **names):
        return replace(self, local_names=self.local_names | names)

    def render(self, value):
        return expressions.render(value, self.names)

    def evaluate(self, expression):
        return expressions.evaluate(expression, self.names)

    def moment(self, when):
        return expressions.moment(self.render(when), self.run.world.now)

    def until_active(self):
        if not self.strand.is_active:
            yield from until(lambda: self.strand.is_active and not self.run.is_reviving)

    def retrying(self, name, work, *arguments):
        """An error in the work fails the strand, and `retry` does the work again."""
        while True:
            try:
                return (yield from finished(work(*arguments)))
            except StepError as error:
                yield from self.strand.fail(error.at(name))


def until(condition):
    while not condition():
        yield


def finished(result):
    """Lets work that never waits be a plain function."""
    return (yield from result) if hasattr(result, "send") else result
