"""Calls of handlers and guards: their arguments, attempts and results."""

import copy
import inspect

from tests.model.reference.errors import PermanentError, RetryLater, StepError, require
from tests.model.reference.expressions import render, seconds
from tests.model.reference.syntax import writes_of
from tests.model.reference.waits import Wait


class Task(Wait):
    def __init__(self, name, handler, step, scope):
        super().__init__(name, scope)
        self.step, self.handler = step, self.run.world.handlers[handler]
        config = getattr(self.handler, "config", dict)()
        self.policy = {"max_attempts": 3} | self.run.definition.get("defaults", {}) | config | step
        scope.strand.tasks.append(self)
        self.began = scope.names["now"]
        self.attempts, self.inputs, self.is_awaited = 0, [], False
        self.event = None  # the one that it decides, if it is a guard

    def result(self):
        if not self.inputs:
            self.run.spend("max_cost_units", self.policy.get("cost_units", 1))
        self.failures, self.is_awaited = 0, True
        self.enqueue()
        while not self.is_over:
            if (names := self.scope.names | {"now": self.began}) not in self.views:
                self.views.append(names)
            yield
        self.is_awaited = False
        if isinstance(self.outcome, StepError):
            raise self.outcome
        return self.outcome

    def enqueue(self):
        self.is_queued, self.is_over, self.due, self.outcome = True, False, None, None
        self.views = []  # what it could have seen, as a worker may start it at any time

    def revive(self):
        """A call that was cancelled runs again, unless it has succeeded meanwhile."""
        self.failures = 0
        self.was_revived = True
        if self.is_awaited and (self.due or isinstance(self.outcome, StepError)):
            self.enqueue()

    def fire(self):
        super().fire()
        self.enqueue()

    def arguments(self, names):
        given = render(self.step.get("with", {}), names)
        sources = names | {"ctx": Context(self)}
        if "machine" in self.run.definition:
            sources = names["event_payload"] | sources | {"payload": given}
        sources = names["state"] | sources | given
        parameters = inspect.signature(self.handler).parameters.values()
        named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
        wanted = [each.name for each in named]
        is_missing = any(each.default is each.empty and each.name not in sources for each in named)
        if is_missing or (len(named) == len(parameters) and given.keys() - wanted):
            raise StepError("BadArgument")
        return {name: sources[name] for name in [*wanted, *given] if name in sources}

    @property
    def is_up_to_date(self):
        return self.inputs[-1] == self.arguments(self.scope.names | {"now": self.began})

    def attempt(self):
        """The handler runs, and its result is committed."""
        require(self.is_queued, f"{self.name} is not queued")
        self.is_queued = False
        try:
            self.succeed(self.call())
        except RetryLater as later:
            self.due = self.run.world.now + seconds(later.args[0])
        except (PermanentError, ArithmeticError) as error:
            self.count_failure(StepError(type(error).__name__, str(error)))
        except StepError as error:
            self.count_failure(error)

    def call(self):
        self.inputs.append(None)
        arguments = self.run.world.order.arguments_used(self, map(self.arguments, self.views))
        self.inputs[-1] = arguments
        is_wanted, runs_before = not self.scope.strand.is_cancelled, len(self.run.world.runs)
        with self.run.transaction(commit=is_wanted):
            output = self.handler(**copy.deepcopy(arguments))
            if is_wanted:
                if started := len(self.run.world.runs) - runs_before:
                    self.run.spend("max_started_workflows", started)
                if "call" in self.step:
                    self.run.check_size(self.scope.state, writes_of(self.step, output))
        return output

    def succeed(self, output):
        self.outcome, self.is_over = output, True
        if self.scope.strand.is_cancelled:
            self.run.cleanup.remember_late(self.step, self.scope, output)

    def count_failure(self, error):
        has_failed_itself = error.type != "LimitExceeded"
        self.attempts += has_failed_itself and not self.scope.strand.is_cancelled
        self.failures += 1
        is_run_by_sender = self.event and self.event.options.get("runs_guards")
        most = 1 if is_run_by_sender else self.policy["max_attempts"]
        if error.type == "ArithmeticError" and self.failures < most:
            self.due = self.run.world.now + seconds(self.policy["backoff"][: self.failures][-1])
        else:
            self.outcome, self.is_over = error, True


class Context:
    def __init__(self, task):
        self.run, self.run_id = task.run, task.run.id
        self.step, self.attempt = task.name, task.attempts + 1

    def __deepcopy__(self, memo):
        return self

    def dispatch(self, name, payload):
        world = self.run.world
        return world.create(
            world.order.next_id(self.run), name, *world.admit(name, payload), self.run_id
        ).id

    def send(self, run, event, payload):
        self.run.post(self.run.world.find(run), "event", name=event, payload=payload)
