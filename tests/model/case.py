"""One seed: its definitions, the story that the product goes through, and the comparison."""

import random
from contextlib import contextmanager

import msgspec
import yaml

from tests.model import app
from tests.model.generator import Generator
from tests.model.replay import Replay
from tests.model.story import Story
from tests.model.time_travel import Trip

# The seeds of an ordinary run. They have no races, so that a failure among them can be repeated.
SHARE = 240
TRIPS = 2  # rewinds and forks after each story
# Lint can tell that some generated steps will fail, which is what they are for.
SILENCED = (
    "undefined-key, missing-argument, unknown-argument, unknown-event, over-limit, wrong-type"
)


class Case:
    def __init__(self, seed, way, db, folder):
        self.seed, generator = seed, Generator(random.Random(seed))
        self.definitions = generator.project()
        documents = yaml.dump_all(
            self.definitions.values(),
            Dumper=yaml.CSafeDumper,
            sort_keys=False,
            default_flow_style=None,
        )
        self.text = f"# queuety: ignore-file[{SILENCED}]\n{documents}"
        file = folder / "definitions.yaml"
        file.write_text(self.text)
        self.way = way(db, file, generator, races=seed >= SHARE)
        self.story = Story(generator, self.way)

    def record(self):
        app.calls.clear()
        with self.explained(), self.way as way:
            way.open()
            self.story.begin()
            way.tell(self.story)
            self.traces = {
                id: msgspec.to_builtins(way.client.trace(id)) for id in self.story.statuses
            }
            self.calls, self.trips = list(app.calls), [Trip(self.story) for _ in range(TRIPS)]
            for trip in self.trips:
                with noting(trip):
                    trip.record()

    def replay(self):
        replay = Replay(self.definitions, self.way, self.story.observations, self.calls)
        with self.explained():
            for observation in self.story.observations:
                replay.follow(observation)
            replay.compare_calls()
            for id, trace in self.traces.items():
                replay.compare_trace(id, trace)
            for trip in self.trips:
                with noting(trip):
                    trip.replay(self.definitions, self.calls)

    @contextmanager
    def explained(self):
        try:
            yield
        except Exception as error:
            error.add_note("\n".join([self.text, *self.story.moves()]))
            error.add_note(
                f"Seed {self.seed}, with {self.way}. Run it alone with QUEUETY_MODEL_SEED={self.seed}."
            )
            raise


@contextmanager
def noting(trip):
    try:
        yield
    except Exception as error:
        error.add_note("\n".join([f"After: {trip}", *(trip.sequel.moves() if trip.sequel else [])]))
        raise
