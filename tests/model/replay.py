"""Takes the model through a recorded story, and compares the two at each observation."""

import json
from contextlib import suppress

from tests.model import handlers
from tests.model.differences import Disagreement, compare
from tests.model.order import Order
from tests.model.reference.errors import StepError
from tests.model.reference.messages import Message
from tests.model.reference.waits import ChildWait
from tests.model.reference.world import World

# Whether `retry` is offered after these depends on what the failed step reads.
ERRORS_THAT_MAY_RECUR = {
    *("Failed", "Custom", "ExpressionError", "LimitExceeded"),
    *("NeedNotMet", "BadArgument", "EventRefused", "InvalidInput", "Cancelled"),
}


class Replay:
    def __init__(self, definitions, way, observations, calls):
        self.way, self.order = way, Order(observations, calls)
        self.world = handlers.clock = World(definitions, handlers.BY_PATH, way.START, self.order)

    def feed(self, observation):
        """Give the model the move and the inputs. Returns the move's message, if it has one."""
        world, move = self.world, observation.move
        world.now = observation.now
        message = move and getattr(self, move.verb, self.steer)(move)
        self.order.give_inputs(world, observation)
        world.now = observation.now
        return message

    def follow(self, observation):
        world = self.world
        if message := self.feed(observation):
            self.compare_outcome(observation.move, message)
        compare("the runs", sorted(self.order.statuses), sorted(world.runs))
        for run in reversed(world.runs.values()):
            if observation.is_at_rest:
                self.check_rest(run)
            self.compare_status(run, self.order.statuses[run.id])
        if observation.is_at_rest and self.way.FIRES_SCHEDULES:
            compare("slots that are due", [], world.due_slots("main"))

    # The user's moves. Those that return a message have an outcome once it has been received.

    def dispatch(self, move):
        try:
            state, key = self.world.admit(
                move.target, move.arguments["payload"], move.arguments.get("key")
            )
            outcome = self.world.create(move.outcome, move.target, state, key).id
        except StepError:
            outcome = "refused"
        compare(str(move), move.outcome, outcome)

    def dispatch_many(self, move):
        for id, payload in zip(move.outcome, move.arguments["payloads"], strict=True):
            self.world.create(id, move.target, *self.world.admit(move.target, payload))

    def send(self, move):
        run, options = self.world.runs[move.target], dict(move.arguments)
        event = Message(
            "event", None, self.world.now, options["event"], options["payload"], options
        )
        if not options.get("in_transaction"):
            options["runs_guards"] = self.way.sender_runs_guards
            run.inbox.append(event)
            return event
        is_refused = run.has_ended or not run.takes(event.name) or not self.world.fits(run, event)
        compare(str(move), move.outcome, "refused" if is_refused else "held")
        run.inbox += [] if is_refused else [event]
        return None

    def steer(self, move):
        command = Message(move.verb, options=dict(move.arguments))
        self.world.runs[move.target].inbox.append(command)
        return command

    # Comparisons

    def compare_outcome(self, move, message):
        run = self.world.runs[move.target]
        if message in run.inbox:  # a refusal need not be in the timeline
            run.receive(message)
            run.advance()
        message.options["runs_guards"], message.is_heard = False, message.outcome != "held"
        compare(str(move), move.outcome, message.outcome)

    def check_rest(self, run):
        """The product has nothing left to do, so neither may the model."""
        for message in list(run.inbox):
            if wait := message.options.get("wait"):
                if isinstance(wait, ChildWait) and wait.is_first_undo_error(message.payload):
                    raise Disagreement(f"{run.id} never heard of {message.payload}")
                is_known = isinstance(wait, ChildWait) and wait.has_heard(message.payload)
                if is_known or not wait.is_active:
                    continue
            if not (
                run.has_ended
                or message.kind in ("retry", "abandon")
                or (run.ending and message.kind != "event")
            ):
                raise Disagreement(f"{run.id} never got {message}")
            run.inbox.remove(message)
        for wait in run.waits:
            is_due = wait.due is not None and wait.due <= self.world.now
            if wait.is_active and (is_due or wait.is_queued):
                raise Disagreement(f"{run.id} left {wait.name} undone")
        # A child that had failed is going again while it cleans up after a cancel.
        awaits_child = any(
            wait.told and not (wait.ending and wait.child.has_ended)
            for wait in run.waits
            if isinstance(wait, ChildWait)
        )
        is_waiting = run.cleanup.is_settling or run.cleanup.next_block
        if is_waiting and not run.is_paused and not awaits_child:
            raise Disagreement(f"{run.id} does not clean up")

    def compare_status(self, run, status):
        posted = [each for each in run.inbox if each.kind == "event"]
        model = {
            "name": run.name,
            "parent_id": run.parent_id,
            "current_state": run.current_state,
            "status": run.status,
            "ending": None if run.has_ended else run.ending,
            "state": run.scope.state,
            "output": run.result if run.status == "completed" else None,
            "held_events": len(run.held + posted),
            "refused_events": sum(
                each.outcome == "refused" and not each.is_heard for each in run.events
            ),
            "compensation": run.cleanup.compensation,
        }
        if not run.slot:
            model["idempotency_key"] = run.key
        if run.has_ended:
            model["error"] = handlers.comparable_error(run.error)
        if run.has_ended and not run.cleanup.was_aborted:
            model["cleanup_error"] = run.cleanup.error and run.cleanup.error["type"]
        if not (run.is_resumable and run.error["type"] in ERRORS_THAT_MAY_RECUR):
            model["can_retry"] = run.offers_retry
        product = status | {
            "error": handlers.comparable_error(status["error"]),
            "cleanup_error": status["cleanup_error"] and status["cleanup_error"]["type"],
        }
        product["status"] = {"running": "going", "waiting": "going"}.get(
            status["status"], status["status"]
        )
        compare(f"{run.id} {run.name}", {key: product[key] for key in model}, model)

    def compare_calls(self):
        """The model has claimed each call that it made. Of the rest, nobody wanted the result."""
        rest = +self.order.unclaimed_calls
        for run in self.world.runs.values():
            for task in run.waits:
                for names in task.views if task.is_queued and not task.is_active else []:
                    with suppress(StepError):
                        rest[task.handler.__name__, handlers.as_text(task.arguments(names))] -= 1
        for task in (
            each for run in self.world.runs.values() for each in run.waits if each.was_revived
        ):
            for arguments in filter(None, task.inputs):  # it may have run before it was cancelled
                del rest[task.handler.__name__, handlers.as_text(arguments)]
        compare("calls that only the product made", list(+rest), [])

    def compare_trace(self, id, trace):
        for traced in trace["tasks"]:
            task = self.order.waits.get((id, traced["id"]))
            for attempt, arguments in zip(
                traced["attempts"], task.inputs if task else [], strict=False
            ):
                if arguments is not None:
                    given = arguments.get("payload", {}) | arguments
                    model = {name: given[name] for name in given.keys() - {"ctx", "payload"}}
                    shown, model = (
                        json.loads(handlers.as_text(each)) for each in (attempt["input"], model)
                    )
                    compare(f"{id} input of {task.name} in the trace", shown, model)
