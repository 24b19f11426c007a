"""A fork shares its source's history. Neither sees what the other adds, nor misses it once purged."""

import json
import secrets
from random import Random

import pytest
from sqlalchemy import text

from tests.support.project import engine_for

WORKFLOW = """
    workflow: w
    steps:
      - repeat:
          - {wait_for: word, save_as: got}
          - {call: app:talk, with: {word: "{{ state.got.word }}"}}
        until: state.got.word == 'end'
"""
HANDLERS = """
def talk(word, ctx, said=()):
    logging.getLogger("talk").warning(word)
    ctx.emit(word)
    return {"said": [*said, word * 300]}
"""
SHARED = ("queuety_timeline", "queuety_values", "queuety_notes", "queuety_fork_sources")


@pytest.fixture
def talks(project):
    project.apply(WORKFLOW, HANDLERS)
    project.freeze_clock()
    return Talks(project)


class Talks:
    def __init__(self, project):
        self.project, self.q = project, project.q

    def say(self, run, count=1, word=None):
        """Returns each word with the entry at which the run was waiting again."""
        said = []
        for _ in range(count):
            self.q.send(run, "word", {"word": (each := word or secrets.token_hex(6))})
            self.project.drain()
            said.append((each, self.q.status(run).last_entry))
        return said

    def check(self, run, said):
        words = [word for word, _ in said]
        assert [line.message for line in self.q.logs(run)] == words
        assert [each.chunk for each in self.q.stream(run, timeout=0)] == words
        ids = [entry.id for entry in self.q.timeline(run)]
        assert ids == list(range(1, self.q.status(run).last_entry + 1))
        for count, (_, entry) in enumerate(said, 1):
            assert self.q.state_at(run, entry)["said"] == [word * 300 for word in words[:count]]

    def purge(self, run):
        self.q.cancel(run)
        self.project.advance(10)
        assert self.q.purge(older_than="1s").purged == 1

    def stored(self):
        with engine_for(self.project.db) as engine, engine.connect() as connection:
            return {it: connection.execute(text(f"SELECT * FROM {it}")).all() for it in SHARED}


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_of_forks_that_go_on_and_are_purged_in_any_order(talks, seed):
    random, first = Random(seed), talks.q.dispatch("w")
    said = {first: talks.say(first, 3)}
    for _ in range(5):
        source = random.choice(list(said))
        kept = said[source][: random.randint(1, len(said[source]))]
        fork = talks.q.fork(source, kept[-1][1])
        said[fork] = kept + talks.say(fork, 2)
        said[source] += talks.say(source)
    while said:
        for run, words in said.items():
            talks.check(run, words)
        talks.purge(gone := random.choice(list(said)))
        words = [word for word, _ in said.pop(gone)]
        only_its = set(words).difference(word for each in said.values() for word, _ in each)
        left = str(talks.stored())
        assert [word for word in only_its if word in left] == []
    assert talks.stored() == {table: [] for table in SHARED}


def test_a_fork_stores_the_same_few_rows_however_long_the_history(talks):
    run = talks.q.dispatch("w")
    talks.say(run, 12)
    before = talks.stored()
    talks.q.fork(run)
    added = [len(rows) - len(before[table]) for table, rows in talks.stored().items()]
    assert added == [2, 0, 0, 1]


def test_a_fork_of_a_purged_run_is_rewound_and_exported_without_what_came_later(talks):
    run = talks.q.dispatch("w")
    said = talks.say(run, 4)
    fork = talks.q.fork(run, said[2][1])
    later = said[3:] + talks.say(run)
    exported = talks.q.export(fork)
    assert [word for word, _ in later if word in json.dumps(exported)] == []
    talks.check(talks.q.import_run(exported), said[:3])
    talks.purge(run)
    talks.q.rewind(fork, said[0][1])
    talks.say(fork, word="end")
    assert talks.q.status(fork).state["said"] == [said[0][0] * 300, "end" * 300]
