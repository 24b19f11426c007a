"""A user who starts runs, sends events, steers and lets time pass, and records all that they see."""

from dataclasses import dataclass, field

import msgspec

import queuety
from tests.model import handlers
from tests.model.generator import EVENTS

ENDED = ("completed", "failed", "cancelled")


@dataclass
class Move:
    verb: str
    target: str = None
    arguments: dict = field(default_factory=dict)
    outcome: object = None


@dataclass
class Observation:
    """What has changed since the last one. With a move, that is all the move's own doing."""

    now: float
    move: Move
    is_at_rest: bool
    statuses: dict
    entries: dict


class Story:
    def __init__(self, generator, way):
        self.generator, self.way = generator, way
        self.observations, self.statuses, self.payloads = [], {}, []
        self.moves_left = 24

    def runs(self):
        """Those that the story is about, oldest first."""
        return self.way.client.list_runs(limit=1000)[::-1]

    def observe(self, move=None, is_at_rest=False):
        client, statuses, entries = self.way.client, {}, {}
        for run in self.runs():
            seen = self.statuses.get(run.id, {}).get("last_entry", 0)
            if run.last_entry != seen or run.held_events != self.statuses[run.id]["held_events"]:
                statuses[run.id] = msgspec.to_builtins(client.status(run.id))
                entries[run.id] = msgspec.to_builtins(client.timeline(run.id, after=seen))
        self.statuses |= statuses
        self.observations.append(
            Observation(handlers.clock.now, move, is_at_rest, statuses, entries)
        )

    def moves(self):
        """A line for each, to explain a failure."""
        made = (each for each in self.observations if each.move)
        return [f"{each.now - self.way.START:4.0f}s {each.move!s:.300}" for each in made]

    def make(self, verb, target, **arguments):
        move = Move(verb, target, arguments)
        try:
            move.outcome = self.way.perform(move)
        except (queuety.Refused, queuety.InvalidInput):
            move.outcome = "refused"
        self.observe(move)

    def begin(self):
        self.dispatch()
        for run in list(self.statuses.values()):
            while run["kind"] == "machine" and self.generator.chance(
                0.5
            ):  # before any worker is up
                self.send(run, in_transaction=0.7)

    def dispatch(self):
        chance, pick = self.generator.chance, self.generator.pick
        if chance(0.5):
            payloads = self.generator.some(self.generator.payload, 2, 3)
            self.make("dispatch_many", "main", payloads=payloads, in_transaction=chance(0.2))
            return
        first = self.generator.payload()
        for payload in first, self.generator.payload() | pick({}, {}, {"tag": first["tag"]}):
            if "input" in self.generator.definitions["main"] and chance(0.3):
                self.make("dispatch", "main", payload=payload | {"a": "no integer"})
            key = self.generator.maybe(0.25, "key", lambda: "same")
            self.make("dispatch", "main", payload=payload, in_transaction=chance(0.2), **key)

    def go_on(self, is_at_rest):
        """Make one move. Returns False once the story is over."""
        self.observe(is_at_rest=is_at_rest)
        runs = [
            run
            for run in self.statuses.values()
            if run["status"] not in ENDED
            or run["can_retry"]
            or (run["error"] and self.generator.chance(0.3))
        ]
        if self.moves_left <= 0 or not runs:
            return False
        self.moves_left -= 1
        run = self.generator.pick(
            *(runs if self.generator.chance(0.95) else self.statuses.values())
        )
        verb = self.generator.weighted(self.weights(run, is_at_rest))
        if verb == "wait" or (verb == "retry" and is_at_rest):  # a handler's luck changes with time
            self.way.advance(self.generator.pick(1, 4, 4, 10, 30, 100))
            self.observe()
        if verb == "send":
            self.send(run)
        elif verb == "force":
            self.make("cancel", run["id"], force=True)
        elif verb != "wait":
            self.make(verb, run["id"])
        return True

    def weights(self, run, is_at_rest):
        kinds = {wait["kind"] for wait in run["waiting_for"]}
        wants_event = run["kind"] == "machine" or "event" in kinds
        return {
            "wait": is_at_rest * (12 if "retry" in kinds else 5),
            "send": 10 * (1 + ("retry" in kinds or not is_at_rest))
            if wants_event and run["status"] not in ENDED
            else 2,
            "retry": 8 if run["can_retry"] or run["error"] else 0.1,
            "resume": 10 if run["status"] == "paused" else 0.1,
            "pause": 0.5 * self.generator.boost("events"),
            "cancel": 0.6,
            "force": {"running": 8}.get(run["compensation"], 1 if run["ending"] else 0.1),
        }

    def send(self, run, in_transaction=0.2):
        generator = self.generator
        known = run["available_events"] or generator.events_of(run["name"])
        event = generator.pick(*known * 3, *EVENTS)
        options = generator.maybe(0.15, "event_key", lambda: generator.pick("k1", "k2"))
        if generator.chance(in_transaction):
            options["in_transaction"] = True
        elif run["current_state"] and self.way.sender_runs_guards and generator.chance(0.15):
            options["expect_state"] = generator.pick(
                run["current_state"], run["current_state"], "one"
            )
        self.make("send", run["id"], event=event, payload=generator.event_payload(), **options)
