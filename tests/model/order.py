"""The order in which things happened in the product, where the language allows several.

This is all that reads timelines. They give the order of inputs, their times, and the ids of new
runs. No value comes from them: the model works out every argument, result and error itself.
"""

import json
import re
from collections import Counter, defaultdict, deque
from datetime import datetime
from itertools import dropwhile, takewhile
from math import inf

from tests.model import handlers
from tests.model.differences import Disagreement, compare
from tests.model.reference.errors import Impossible, require

ENDS = {"completed", "failed", "cancelled"}
ATTEMPT_ENDS = {"step_completed", "attempt_failed", "attempt_deferred", "late_result"}
COMMANDS = {
    "cancel_requested": "cancel",
    "paused": "pause",
    "suspended": "suspend",
    "abandoned": "abandon",
    "resumed": "resume",
    "retried": "retry",
}


def address(entry):
    """The name of what an entry begins, and the indexes of the items around it."""
    name = entry.get("step") or entry.get("path") or "deadline"
    return name, tuple(map(int, re.findall(r"#(\d+)", entry.get("strand", ""))))


def block_begun_by(entry):
    """The block of a run's cleanup that an entry may be the first of."""
    if entry["kind"] in ("step_started", "step_skipped"):
        return entry["strand"] if entry["strand"] in ("on_failure", "finally") else None
    return (
        "end"
        if entry["kind"] in ENDS
        else {"compensation_started": "compensating"}.get(entry["kind"])
    )


def is_redundant(kind, run):
    is_overtaken = [
        each.kind for each in run.inbox if each.sender and each.kind in ("suspend", "cancel")
    ] == ["cancel"]
    return kind == "suspended" and (run.is_suspended or is_overtaken)


class Order:
    def __init__(self, observations, calls):
        self.unclaimed_calls, self.claimed_calls = Counter(calls), set()
        self.timelines, self.statuses, self.waits = {}, {}, {}
        self.starts, self.positions = defaultdict(list), Counter()
        self.observations = deque(observations)  # from the one that is being given
        for observation in observations:
            for id, entries in observation.entries.items():
                self.timelines.setdefault(id, []).extend(entries)
        for id, entries in self.timelines.items():
            for entry in entries:
                if entry["kind"] in ("step_started", "step_skipped"):
                    self.starts[id, *address(entry)].append(entry["id"])

    def rest_of(self, run):
        """The entries after the one that it was last given."""
        return self.timelines.get(run.id, [])[self.positions[run.id] :]

    def give_inputs(self, world, observation):
        """Take turns among the runs, since one may need a message that another has yet to send."""
        self.world, self.news = world, observation.entries
        self.statuses |= observation.statuses
        queues = {id: deque(entries) for id, entries in self.news.items()}
        while left := sum(map(len, queues.values())):
            obstacles = [self.give_all(id, entries) for id, entries in queues.items()]
            if sum(map(len, queues.values())) == left:
                raise Disagreement("\n".join(filter(None, obstacles)))
        self.observations.popleft()

    def until_rest(self, run):
        """Its next entries, up to the point by which all messages now on their way have arrived."""
        for observation in self.observations:
            entries = observation.entries.get(run.id, [])
            yield from (each for each in entries if each["id"] > self.positions[run.id])
            if observation.is_at_rest:
                return

    def give_all(self, id, entries):
        """Returns what stops it, if anything does."""
        while entries:
            try:
                self.give(id, entries[0])
            except Impossible as obstacle:
                self.positions[id] -= 1
                return f"{id} has {entries[0]!s:.300}, but in the model {obstacle}"
            entries.popleft()
        return None

    def give(self, id, entry):
        self.positions[id] = entry["id"]
        self.world.now = datetime.fromisoformat(entry["at"]).timestamp()
        kind, run = entry["kind"], self.world.runs.get(id) or self.new_run(id)
        if kind in ATTEMPT_ENDS and "attempt" in entry:
            self.wait_of(run, entry).attempt()
        elif kind == "timer_fired":
            self.wait_of(run, entry).fire()
        elif kind in {"settled", *ENDS} and run.cleanup.is_settling and not self.waits_again(run):
            run.cleanup.settle()
        elif kind == "event_received":
            self.deliver(
                run, "event", entry.get("sender"), name=entry["event"], payload=entry["payload"]
            )
        elif kind == "run_ended":
            self.deliver_ending(run, entry)
        elif kind in COMMANDS and not is_redundant(kind, run):
            self.deliver(run, COMMANDS[kind], entry.get("by"))
        elif kind != "started" and not block_begun_by(entry):
            return
        run.advance()
        if block := block_begun_by(entry):
            run.cleanup.begin(block)
            run.advance()

    def waits_again(self, run):
        """A late success can give it something to compensate, and so more children to stop."""
        return any(each["kind"] == "children_cancelled" for each in self.rest_of(run)[:1])

    def new_run(self, id):
        status = self.statuses[id]
        require(not status["parent_id"], f"its parent has not started it: {status['parent_id']}")
        return self.world.start_scheduled(id, status["name"])

    def deliver(self, run, kind, sender, **fields):
        wanted = {"kind": kind, "sender": sender, **fields}.items()
        message = next((each for each in run.inbox if wanted <= vars(each).items()), None)
        require(message, f"no such message is on its way, only {run.inbox!s:.300}")
        run.receive(message)

    def deliver_ending(self, run, entry):
        """The product may report one ending several times, and to a step that has moved on."""
        wait, other = self.wait_of(run, entry), entry["run"]
        reports = [
            each
            for each in run.inbox
            if each.options.get("wait") is wait
            and (each.sender, each.payload.status) == (other, entry["status"])
        ]
        is_old_news = (
            entry.get("may_restart")
            and not getattr(wait, "told", True)
            and not self.replaces_child_next(run, entry["of"])
        )
        is_awaited = wait.awaits(other, entry["status"]) or (
            entry.get("undo_error") and other == wait.child.id and not wait.ending.undo_error
        )
        require(reports or is_old_news or not is_awaited, f"{other} has not ended so")
        if reports:
            run.receive(reports[0])

    def replaces_child_next(self, run, step_id):
        return any(
            (each["kind"], each.get("of"), each.get("run")) == ("child_followed", step_id, None)
            for each in self.rest_of(run)[:1]
        )

    def wait_of(self, run, entry):
        """Of the waits with one address, the nth newest in the timeline is so in the model too."""
        earlier = {each["id"]: each for each in self.timelines[run.id][: entry["id"]]}
        began = earlier[entry["of"]]
        beginnings = [  # a retried wait that keeps its events begins anew in the model
            earlier[each["of"]] if each["kind"] == "events_kept" else each
            for each in reversed(earlier.values())
        ]
        newer = [
            each
            for each in beginnings[: beginnings.index(began)]
            if each["kind"] == began["kind"] and address(each) == address(began)
        ]
        waits = [wait for wait in run.waits if (wait.name, wait.scope.indexes) == address(began)]
        require(len(newer) < len(waits), f"{address(began)} has not begun")
        self.waits[run.id, began["id"]] = waits[-1 - len(newer)]
        return waits[-1 - len(newer)]

    # What the model asks

    def next_id(self, parent):
        for entry in self.timelines[parent.id]:
            effects = entry.get("effects", []) if entry["kind"] == "step_completed" else []
            for each in [entry] if entry["kind"] == "run_started" else effects:
                if each["run"] in self.timelines and each["run"] not in self.world.runs:
                    return each["run"]
        return f"a run that {parent.id} never started ({len(self.world.runs)})"

    def first_item(self, scope, step, indexes):
        """Which of the items that have room to run takes its first step first."""

        def start_of(index):
            ids = self.starts[scope.run.id, step, (*scope.indexes, index)]
            return next((id for id in ids if id > self.positions[scope.run.id]), inf)

        return min(indexes, key=start_of)

    def asks_guard_again(self, run):
        """Whether the guard that has just ended is out of date, through a write or a pause."""
        return [each["kind"] for each in self.rest_of(run)[:1]] != ["guard_verdict"]

    def is_cancelled_next(self, child):
        """Whether its parent took a step that was under way for something to compensate."""
        orders = [each["kind"] for each in self.until_rest(child) if "by" in each]
        posted = [message for run, message in child.owner.run.outbox if run is child]
        if any(each.kind == "retry" and each.sender for each in child.inbox + posted):
            orders = list(dropwhile({"resumed", "retried"}.__contains__, orders))  # sent earlier
        if orders[:1] == ["suspended"] and self.is_awaited(child):
            del orders[0]  # a machine halts its failed action before it fails itself
        return orders[:1] in (["cancel_requested"], ["abandoned"])

    def is_awaited(self, child):
        """Whether its parent hears of its end before cleaning up."""
        rest = self.rest_of(child.owner.run)
        settling = takewhile(lambda each: each["kind"] not in {"settled", *ENDS}, rest)
        return any(each["kind"] == "run_ended" and each["run"] == child.id for each in settling)

    def ends_first(self, target, sender, event):
        """Whether a run has ended by the time that another sends to it."""
        if not any(each["kind"] in {*ENDS, "retried"} for each in self.news.get(target.id, [])):
            return target.has_ended
        timeline = self.timelines[sender.id]
        sent = [(each["run"], each["event"]) for each in timeline if each["kind"] == "event_sent"]
        return sent[sender.spent["sends"] :][:1] != [(target.id, event)]

    def arguments_used(self, task, candidates):
        """There are several candidates if the state changed while the task was queued."""
        for arguments in candidates:
            call = task.handler.__name__, handlers.as_text(arguments)
            if self.unclaimed_calls[call]:
                self.unclaimed_calls[call] -= 1
                self.claimed_calls.add(call)
                return arguments
        expected = json.loads(call[1])
        others = [json.loads(text) for name, text in +self.unclaimed_calls if name == call[0]]

        def likeness(other):
            return other.get("ctx") == expected.get("ctx"), sum(
                other.get(key) == expected[key] for key in expected
            )

        nearest = max(others, key=likeness, default="no such call")
        return compare(f"{task.run.id} arguments of {task.name}", nearest, expected)
