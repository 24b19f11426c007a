"""`parallel` and `for_each`: strands that run at once, until enough of them have succeeded."""

from tests.model.reference.errors import Error, StepError
from tests.model.reference.strands import SKIPPED, State, Strand
from tests.model.reference.syntax import name_of, needed


def sure_steps(steps):
    for step in steps:
        if "if" not in step:
            yield step
            if "for_each" not in step:
                yield from sure_steps(step.get("steps") or step.get("parallel") or [])


def is_sure_to_pass_a_limit(run, steps, times):
    sure = list(sure_steps(steps))
    totals = {
        "max_cost_units": sum(each.get("cost_units", 1) for each in sure if "call" in each),
        "max_started_workflows": sum("start" in each or "workflow" in each for each in sure),
    }
    return any(run.would_pass(limit, total * times) for limit, total in totals.items())


class Group:
    def __init__(self, step, scope, count, work):
        self.step, self.scope, self.count, self.work = step, scope, count, work
        self.first_state = dict(scope.state)
        self.waiting = list(range(count))
        self.strands, self.live, self.failed, self.finished = {}, [], [], []
        self.outputs, self.last_to_end = {}, None
        self.admitted = set()  # waiting items that have been given room under `concurrency`

    def result(self):
        if self.is_too_much:
            raise StepError("LimitExceeded")
        self.advance()
        while not self.has_enough:
            if self.is_hopeless:
                yield from self.scope.strand.fail(self.error, self, unless=lambda: self.has_enough)
            else:
                yield
            self.advance()
        for strand in self.strands.values():
            strand.cancel()
        return [self.outputs.get(index) for index in range(self.count)]

    @property
    def needed(self):
        skipped = len(self.finished) - len(self.outputs)
        needs_all = self.step.get("need", "all") == "all"
        return needed(self.step, self.count - skipped if needs_all else self.count)

    @property
    def has_enough(self):
        return len(self.outputs) >= self.needed

    @property
    def is_hopeless(self):
        doomed = sum(map(self.is_doomed, self.waiting)) if self.failed else 0
        return len(self.outputs) + len(self.live) + len(self.waiting) - doomed < self.needed

    @property
    def error(self):
        last = self.last_to_end
        error = Error((last and last.error) or StepError("NeedNotMet").at(name_of(self.step)))
        error.is_deliberate = any(self.strands[index].error.is_deliberate for index in self.failed)
        return error

    def advance(self):
        for index in list(self.failed):
            if self.strands[index].error:
                self.failed.remove(index)
                self.live.append(index)
                self.advance_one(index)
            else:  # the run was retried
                self.failed.remove(index)
                self.waiting = sorted([*self.waiting, index])
        retried = [index for index in self.waiting if index in self.strands]
        for index in sorted(self.live + retried):
            if self.has_enough or (self.is_hopeless and not self.scope.strand.is_stopped):
                return
            if index in self.live:
                self.advance_one(index)
            elif self.may_start and self.room > 0:
                self.start_one(index)
        while self.may_start and not self.scope.run.is_reviving:
            if (index := self.next_to_start()) is None:
                return
            self.start_one(index)

    @property
    def may_start(self):
        return self.scope.strand.is_active and not (self.has_enough or self.is_hopeless)

    @property
    def room(self):
        return self.step.get("concurrency", self.count) - len(self.live) - len(self.admitted)

    def start_one(self, index):
        self.waiting.remove(index)
        self.admitted.discard(index)
        self.live.append(index)
        self.strands[index] = self.strands.get(index) or self.start(index)
        self.advance_one(index)

    def advance_one(self, index):
        strand = self.strands[index]
        had_failed = strand.error
        strand.advance()
        if strand.is_done or strand.error:
            self.last_to_end = self.last_to_end if had_failed else strand
            self.live.remove(index)
            (self.finished if strand.is_done else self.failed).append(index)
        if strand.is_done and strand.output is not SKIPPED:
            self.outputs[index] = strand.output
        if strand.is_done:  # a skipped step's `catch` may have written, before a retry
            self.collect(strand)


class Branches(Group):
    def __init__(self, step, scope, run_step):
        self.branches = step["parallel"]
        super().__init__(step, scope, len(self.branches), run_step)

    @property
    def is_too_much(self):
        return is_sure_to_pass_a_limit(self.scope.run, self.branches, 1)

    def dependencies(self, index):
        names = self.branches[index].get("depends_on", [])
        direct = {other for other, branch in enumerate(self.branches) if name_of(branch) in names}
        return direct.union(*map(self.dependencies, direct))

    def next_to_start(self):
        ready = (
            index for index in self.waiting if self.dependencies(index).issubset(self.finished)
        )
        return max(ready, key=self.ready_since, default=None)

    def ready_since(self, index):
        return max(map(self.finished.index, self.dependencies(index)), default=-1)

    def is_doomed(self, index):
        return not self.dependencies(index).isdisjoint(self.failed)

    def start(self, index):
        seen = State(self.first_state)
        for other in filter(self.dependencies(index).__contains__, self.finished):
            seen.write(self.strands[other].scope.state.writes)
        state = State(seen, outer=self.scope.state)
        return Strand(self.scope, self.work, self.branches[index], state=state)

    def collect(self, strand):
        strand.scope.state.hand_on()


class Items(Group):
    def __init__(self, step, scope, sequence):
        self.items = scope.evaluate(step["for_each"])
        super().__init__(step, scope, len(self.items), sequence)

    @property
    def is_too_much(self):
        run = self.scope.run
        is_too_long = self.count > run.limits.get("max_for_each_items", 100_000)
        sure = needed(self.step, self.count) if "concurrency" in self.step else self.count
        times = min(sure, self.count)  # a race may be won before its other items start
        return is_too_long or is_sure_to_pass_a_limit(run, self.step["steps"], times)

    def next_to_start(self):
        if self.step.get("concurrency", self.count) >= self.count:
            return next(iter(self.waiting), None)
        self.admitted.update(
            [each for each in self.waiting if each not in self.admitted][: self.room]
        )
        admitted = sorted(self.admitted)
        if retried := [index for index in admitted if index in self.strands]:
            return retried[0]
        order, first_step = self.scope.run.world.order, name_of(self.step["steps"][0])
        return order.first_item(self.scope, first_step, admitted) if admitted else None

    def is_doomed(self, index):
        return False

    def start(self, index):
        scope = self.scope.naming(**{self.step.get("as", "item"): self.items[index]}, index=index)
        own = {"state": State(self.first_state), "indexes": (*scope.indexes, index)}
        return Strand(scope, self.work, self.step["steps"], **own)

    def collect(self, strand):
        """What an item writes is visible only to that item."""
