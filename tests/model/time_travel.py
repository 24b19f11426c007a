"""Rewinds and forks to random entries, once a story has ended.

The model knows nothing of either. A run that is taken back to an entry must behave as if its
history up to there had been followed directly by what happens next. So the two parts are joined
into one story, and the model is taken through that.
"""

import json
from collections import Counter
from dataclasses import replace
from datetime import datetime

import msgspec

from tests.model import app, handlers, product
from tests.model.differences import compare
from tests.model.replay import Replay
from tests.model.story import ENDED, Move, Story

MARKERS = {"rewind": "rewound", "fork": "forked"}


class Sequel(Story):
    """A short story of one run, and of the runs that it starts from now on."""

    def __init__(self, generator, way, run, last_entry, earlier_runs):
        super().__init__(generator, way)
        self.moves_left, self.earlier_runs = 5, earlier_runs
        self.statuses[run] = {"last_entry": last_entry, "held_events": None}
        self.key_suffix = next(generator.numbers)

    def runs(self):
        runs = [run for run in super().runs() if run.id not in self.earlier_runs]
        followed = set(self.statuses)
        while new := {run.id for run in runs if run.parent_id in followed} - followed:
            followed |= new
        return [run for run in runs if run.id in followed]

    def make(self, verb, target, **arguments):
        if "event_key" in arguments:  # the docs don't say whether a rewind frees a key
            arguments["event_key"] += f"-{self.key_suffix}"
        super().make(verb, target, **arguments)


class Trip:
    """One rewind or fork to an entry of a story, and what follows it."""

    def __init__(self, story):
        self.story, self.generator, self.way = story, story.generator, story.way
        pick, runs = self.generator.pick, list(story.statuses.values())
        roots = [run for run in runs if not run["parent_id"]]
        self.source = pick(*(roots if self.generator.chance(0.8) else runs))["id"]
        self.verb, self.sequel = pick(*MARKERS), None
        seen = [each for each in story.observations if each.entries.get(self.source)]
        choices = [(each, entry) for each in seen for entry in each.entries[self.source]]
        if self.generator.chance(0.3):
            choices = [(each, each.entries[self.source][-1]) for each in seen]
        self.observation, self.entry = pick(*choices)
        self.ends_turn = self.entry is self.observation.entries[self.source][-1]

    def __str__(self):
        return f"{self.verb} {self.source} to {self.entry!s:.300}"

    # On the product

    def record(self):
        client, entry = self.way.client, self.entry["id"]
        expected = client.state_at(self.source, entry)
        if self.ends_turn:  # the model agrees with each observed status
            compare(f"state at {entry}", expected, self.observation.statuses[self.source]["state"])
        else:  # the model can't stop inside a turn, so the rest of it has to see the same time
            handlers.clock.now = datetime.fromisoformat(self.entry["at"]).timestamp()
        earlier_runs = client.list_runs(limit=1000)
        before = client.status(self.source)
        self.now, calls_before = handlers.clock.now, len(app.calls)

        result = getattr(client, self.verb)(self.source, entry)
        self.run = result if self.verb == "fork" else self.source
        self.find_marker(after=entry if self.verb == "fork" else before.last_entry)
        compare(f"state at {self.marker}", client.state_at(self.run, self.marker), expected)

        self.model_can_follow = self.is_on_its_own(before, earlier_runs)
        others = {run.id for run in earlier_runs} - {self.run}
        self.sequel = Sequel(self.generator, self.way, self.run, self.marker, others)
        self.sequel.observe()
        self.way.tell(self.sequel)
        self.calls = app.calls[calls_before:]
        self.check_rest()

    def find_marker(self, after):
        """Find the `rewound` or `forked` entry, and the last entry of the past that it keeps.

        A run can't stop just anywhere, so it may keep a few entries more or fewer of that turn.
        """
        entries = msgspec.to_builtins(self.way.client.timeline(self.run, after=after))
        marker = next(each for each in entries if each["kind"] == MARKERS[self.verb])
        self.marker = marker["id"]
        self.last_kept = product.last_kept_entry(self.way.client, self.run, self.marker)
        assert self.last_kept in [each["id"] for each in self.observation.entries[self.source]]

    def is_on_its_own(self, status, runs):
        """Whether no other run and no event from the part that is undone bears on what follows."""
        if self.verb == "rewind" and status.held_events:
            return False
        children = {run.id for run in runs if run.parent_id == self.source}
        if self.verb == "fork":  # it shares only the runs that were started by the entry
            past = json.dumps([each.entries.get(self.source) for each in self.past()])
            children = {child for child in children if child in past}
        return not children and any(map(self.dispatch_in, self.story.observations))

    def check_rest(self):
        client = self.way.client
        for run in (client.status(each.id) for each in client.list_runs(limit=1000)):
            errors = [error for error in (run.error, run.cleanup_error) if error]
            assert "InternalError" not in [error.type for error in errors], run
            is_stuck = run.kind == "workflow" and run.status not in ENDED and not run.waiting_for
            assert not is_stuck, run
        last = client.status(self.run)
        compare("state at the last entry", client.state_at(self.run, last.last_entry), last.state)

    # On the model

    def replay(self, definitions, story_calls):
        if not self.model_can_follow:
            return
        *past, cut = map(self.with_new_id, self.past())
        sequel = list(map(self.renumbered, self.sequel.observations))
        calls = [(name, text.replace(self.source, self.run)) for name, text in story_calls]
        unscheduled = {name: each | {"schedule": None} for name, each in definitions.items()}
        replay = Replay(unscheduled, self.way, [*past, cut, *sequel], calls)
        for observation in past:
            replay.follow(observation)
        message = replay.feed(cut)

        run = replay.world.runs[self.run]
        run.inbox.clear()  # what was only on its way is no part of the history
        if message:
            message.options["runs_guards"] = False  # its sender is gone
            message.is_heard = self.is_refused_at_once(message, replay.order.timelines[self.run])
        replay.world.now = self.now
        if self.verb == "fork":
            run.key, run.started_at = None, self.now
            run.advance()
        replay.order.unclaimed_calls = Counter(self.calls)
        for observation in sequel:
            replay.follow(observation)

    @staticmethod
    def is_refused_at_once(event, timeline):
        """The docs don't say if a refusal counts as heard where the entry splits it from its event."""
        received = [it["id"] for it in timeline if it.get("payload") == event.payload]
        refusals = (it for it in timeline if it["kind"] == "event_refused" and it["of"] in received)
        return any(not refusal.get("held") for refusal in refusals)

    def past(self):
        """The story up to the entry, with nothing of other runs."""
        has_begun = False
        for observation in self.story.observations:
            move = observation.move
            if not has_begun:
                has_begun = move = self.dispatch_in(observation)
            elif move and move.target != self.source:
                move = None
            entries = observation.entries.get(self.source, [])
            if has_begun:
                yield replace(
                    observation,
                    move=move,
                    statuses={
                        id: it for id, it in observation.statuses.items() if id == self.source
                    },
                    entries={self.source: [it for it in entries if it["id"] <= self.last_kept]},
                )
            if observation is self.observation:
                return

    def dispatch_in(self, observation):
        """The move that started the run, as if it had started no other."""
        move = observation.move
        if move and move.verb == "dispatch_many" and self.source in move.outcome:
            payload = move.arguments["payloads"][move.outcome.index(self.source)]
            return Move("dispatch", move.target, {"payload": payload}, self.source)
        return move if move and move.verb == "dispatch" and move.outcome == self.source else None

    def with_new_id(self, observation):
        """A fork has the past of its source. No handler's result depends on a run's id."""

        def renamed(value):
            return json.loads(json.dumps(value).replace(self.source, self.run))

        move = observation.move and Move(**renamed(vars(observation.move)))
        statuses, entries = renamed(observation.statuses), renamed(observation.entries)
        return replace(observation, move=move, statuses=statuses, entries=entries)

    def renumbered(self, observation):
        """With the run's new entries numbered as if they came right after the one it went to."""

        def shifted(id):
            return id - self.marker + self.last_kept if id > self.marker else id

        entries = [
            entry | {key: shifted(entry[key]) for key in ("id", "of") if entry.get(key)}
            for entry in observation.entries.get(self.run, [])
        ]
        return replace(observation, entries=observation.entries | {self.run: entries})
