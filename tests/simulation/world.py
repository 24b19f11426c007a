"""Plays the workers, the senders and the operators, in any order, against real turns."""

from collections import Counter, defaultdict

from sqlalchemy import bindparam, select, update

from queuety import QueuetyError
from queuety.client.revisions import Revision, keep
from queuety.engine.codec import decode_input, decode_position
from queuety.engine.invocation import invocation
from queuety.engine.run import Run
from queuety.engine.scope import state_of
from queuety.records import inputs
from queuety.records.row_ids import split_task_id, ticket_of
from queuety.restore.snapshots import past_of
from queuety.store import tables
from queuety.store.queries import catalog, tasks
from queuety.store.statements import Query, fixed
from queuety.turn.loading import LateReader, Reader
from queuety.turn.turn import Turn
from queuety.values import dumps, loads
from tests.simulation import invariants
from tests.simulation.definitions import EVENTS, KEYS
from tests.support.project import Clock

STALE = {"late_result", "attempt_failed"}  # all that a repeated result may leave
T = tables.tasks.c
_tasks = Query(lambda: select(T.id, T.strand, T.status, T.due).order_by(T.id))
_messages = Query(lambda: select(tables.outbox.c.run_id).order_by(tables.outbox.c.id))
_claim = Query(
    lambda: (
        update(tables.tasks)
        .where(T.id == bindparam("task"))
        .values(status=fixed("running"), worker=fixed("w"))
    )
)


class Snapshotted(dict):
    def read_parts(self, run_id, keys):
        return [(key, self[key]) for key in keys if key in self]


class World:
    def __init__(self, q, random):
        self.q, self.random = q, random
        self.clock = q.database.dialect.clock = Clock(1_800_000_000.0)
        self.executing = {}  # task id: its invocation
        self.delivered = []
        self.seen = defaultdict(dict)  # by run and entry: the state that each strand's handler got
        self.rewound = set()

    def publish(self, documents):
        revisions = [Revision(loads(dumps(document)), {}, "", None) for document in documents]

        def store(transaction):
            keep(transaction, revisions)
            names = [(each.model.name, each.id, each.model.kind) for each in revisions]
            transaction.write([(catalog.point_names, names)])

        self.q.database.prepare(create=True)
        self.q.database.write(store)

    def moves(self, faults):
        """All that could happen next, short of time passing."""
        rows, messages = self.q.database.read(lambda tx: (tx.all(_tasks), tx.all(_messages)))
        moves = [(self.deliver, id) for (id,) in messages[:3]]
        moves += [(self.finish, id, faults) for id in self.executing]
        for id, strand, status, due in rows:
            if status == "ready":
                moves.append((self.claim, id, strand))
            elif status != "running" and due <= self.clock.now:
                moves.append((self.fire, id, strand))
        return moves, [due for _, _, status, due in rows if status in ("timer", "retry")]

    def step(self, faults):
        moves, timers = self.moves(faults)
        if timers and (not moves or self.random.random() < 0.03):
            self.clock.now = max(self.clock.now, min(timers))
        elif moves:
            action, *arguments = self.random.choice(moves)
            self.clock.now += 0.01
            action(*arguments)
        return bool(moves or timers)

    def meddle(self, runs):
        run, q = self.random.choice(runs), self.q
        event = {
            "event": self.random.choice(EVENTS),
            "payload": self.random.choice([{}, {"n": 1}, {"n": 2}]),
        }
        entry = self.random.randint(1, q.status(run).last_entry)
        actions = {
            lambda: self.drive(
                run, inputs.Event(**event, key=self.random.choice([None, None, "k"]))
            ): 8,
            lambda: self.drive(run, inputs.Event(**event, expect_state="s1")): 1,
            lambda: self.repeat(): 3,
            lambda: q.retry(run): 4,
            lambda: q.pause(run): 1,
            lambda: q.resume(run): 2,
            lambda: q.cancel(run): 0.5,
            lambda: self.rewind(run, entry): 1.5,
            lambda: self.fork(run, entry): 0.5,
        }
        try:
            self.random.choices(list(actions), list(actions.values()))[0]()
        except QueuetyError as error:
            if not str(error).startswith("Can't "):
                raise

    def rewind(self, run, entry):
        self.rewound.add(run)
        before = self.q.status(run).last_entry
        self.q.rewind(run, entry)
        assert self.q.state_at(run, before + 1) == self.q.state_at(run, entry)

    def fork(self, run, entry):
        copy = self.q.fork(run, entry)
        forked = max(each.id for each in self.q.timeline(copy) if each.kind == "forked")
        assert self.q.state_at(copy, forked) == self.q.state_at(run, entry)

    def drive(self, run_id, input, before=lambda transaction: None):
        def work(transaction):
            turn = Turn(transaction)
            run = turn.lock_one(run_id)
            before(transaction)
            turn.drive(run, input)
            turn.write()
            invariants.check(transaction, run)

        self.q.database.write(work)

    def claim(self, id, strand):
        run_id, ticket = split_task_id(id)
        self.q.database.write(lambda transaction: transaction.run(_claim, task=id))
        late = LateReader(self.q.database)
        wanted = self.q.database.read(
            lambda tx: invocation(Reader(tx).get(run_id), strand, ticket, late)
        )
        self.executing[id] = wanted or inputs.HandedBack(of=ticket, strand=strand)
        if wanted:
            # By the entry whose state the handler got, as the history will say.
            self.seen[run_id, wanted.as_of or ticket][strand] = dict(wanted.state)

    def finish(self, id, faults):
        call = self.executing.pop(id)
        result = call if isinstance(call, inputs.HandedBack) else self.result(call, faults)
        self.drive(id[:36], result, lambda tx: tx.all(tasks.finish, ids=[id], worker="w"))
        if isinstance(result, inputs.Attempt) and not isinstance(result, inputs.Deferred):
            self.delivered.append((id[:36], dumps(result)))

    def result(self, call, faults):
        address = {"of": call.ticket, "strand": call.strand}
        attempt = {
            **address,
            "attempt": call.attempt,
            "worker": "w",
            "started_at": 1,
            "finished_at": 2,
        }
        error = {"type": "Boom", "message": "boom", "traceback": None}
        value = self.random.choice([self.random.random(), "y" * 5000])
        outputs = [
            None,
            "go",
            {self.random.choice(KEYS): value},
            {"_event": self.random.choice(EVENTS), "a": 1},
        ]
        outputs = [True, True, False] if call.call.method == "allows" else outputs
        good = inputs.Succeeded(**attempt, output=self.random.choice(outputs))
        bad = [
            inputs.Failed(**attempt, error=error),
            inputs.Failed(**attempt, error=error, permanent=True),
            inputs.Failed(**attempt, error=error, effect_unknown=True),
            inputs.Deferred(**attempt, delay=2),
            inputs.Lost(**address, worker="w", cause="died"),
            inputs.HandedBack(**address),
        ]
        return self.random.choice(bad) if self.random.random() < faults else good

    def repeat(self):
        """A result that was recorded comes again."""
        if fresh := [pair for pair in self.delivered if pair[0] not in self.rewound]:
            run, text = self.random.choice(fresh)
            before = self.q.status(run)
            has_more_to_do = self.q.database.read(
                lambda tx: Reader(tx).get(run).timer_for("continue")
            )
            self.drive(run, decode_input(text))
            if has_more_to_do:  # which any input carries on with
                return
            assert {each.kind for each in self.q.timeline(run, after=before.last_entry)} <= STALE
            assert self.q.status(run).waiting_for == before.waiting_for

    def fire(self, id, strand):
        woke = inputs.Woke(of=ticket_of(id), strand=strand)
        self.drive(
            id[:36], woke, lambda tx: tx.all(tasks.take_timers, ids=[id], now=self.clock.now)
        )

    def deliver(self, run_id):
        def work(transaction):
            turn = Turn(transaction)
            turn.lock([run_id])
            for run, input in turn.take_messages([run_id]):
                turn.drive(run, input)
            turn.write()
            invariants.check(transaction, turn.runs[run_id])

        self.q.database.write(work)

    def check_history(self, run_id):
        """The fold and the restore points agree with what is stored, and no step ended twice."""

        def check(transaction):
            reader = Reader(transaction)
            run, entries = reader.get(run_id), self.q.timeline(run_id)
            assert [entry.id for entry in entries] == list(range(1, run.seq + 1))
            history = self.q.histories.new(run)
            states, past = history.fold.states, [entries[id - 1] for id in history.lineage]
            for entry in past:
                for strand, seen in self.seen[run_id, entry.id].items():
                    assert dict(states.after(entry.id, strand)) == seen
            assert dict(states.after(run.seq)) == dict(state_of(run))
            ends = Counter(entry.of for entry in past if entry.kind == "step_completed")
            assert max(ends.values(), default=1) == 1
            self.check_restore_points(reader, run)
            invariants.check(transaction, run)
            invariants.check_timeline(run, past)
            if run.status == "completed":
                assert (run.position.busy, run.position.strands) == (0, {})

        self.q.database.read(check)
        self.q.trace(run_id)

    def check_restore_points(self, reader, run):
        """The last is the stored run, byte for byte. Any other has the state that the fold gives."""
        last = past_of(reader, run.id, run.definition, run.seq).snapshot
        stored = {key: text.encode() for key, text in reader.scan_parts(run.id, "")}
        assert (last.position.decode(), last.parts) == (dumps(run.position), stored)
        for entry in self.random.sample(range(1, run.seq + 1), min(run.seq, 12)):
            snapshot = past_of(reader, run.id, run.definition, entry).snapshot
            past = Run(run.definition, decode_position(snapshot.position), entry, reader)
            past.parts.source = Snapshotted(snapshot.parts)
            assert dict(state_of(past)) == self.q.state_at(run.id, entry), entry

    def check_at_rest(self, run_id):
        """With no task, timer or messages left, a run has ended, or says what it waits for."""
        status = self.q.status(run_id)
        assert status.status != "running"
        if status.status == "waiting":
            kinds = {wait.kind for wait in status.waiting_for}
            assert not kinds & {"task", "retry", "delay", "timer", "handlers"}
            assert kinds & {"event", "runs", "for_each"} or status.available_events == []
            for wait in status.waiting_for:
                for other in wait.get("runs", ()):
                    assert self.q.status(other).status in ("waiting", "paused")
