"""`ctx`: what a handler may ask of its run."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from queuety.engine.events import check_event
from queuety.errors import InvalidInput, LimitExceeded, NotFound, Refused
from queuety.masking import Mask
from queuety.records.inputs import Delivery, Dispatch
from queuety.records.row_ids import key_digest, new_run_id
from queuety.store.queries import notes, runs, tasks
from queuety.store.transaction import Transaction
from queuety.times import due_time
from queuety.turn import artifacts, catalog
from queuety.turn.forks import read_notes
from queuety.turn.starting import admit, checked_json, checked_key, priority_number
from queuety.turn.turn import Turn
from queuety.values import Json, encode, loads, to_json
from queuety.worker.job import Job

MAX_CHUNK_BYTES = 1024 * 1024


class Context:
    """A handler gets one by naming a parameter `ctx`."""

    def __init__(self, job: Job) -> None:
        self._job, self._database = job, job.host.database
        self.run_id: str = job.invocation.origin.id
        self.step: str = job.invocation.call.name
        self.attempt: int = job.invocation.attempt
        rewound = job.invocation.origin.rewound
        # The same for every attempt of this execution of the step.
        self.key: str = f"{job.row.id}:{rewound}" if rewound else job.row.id
        self._dispatched: dict[str, Dispatch] = {}  # by id, and by NAME:KEY
        # `calling` puts these two in the attempt's result.
        self._effects: list[Dispatch | Delivery] = []  # runs to start and events to send
        self._cut_short = False  # the handler has seen `cancelled`, so its work may be partial

    @property
    def cancelled(self) -> bool:
        """Whether the result is no longer wanted. A long handler should check it now and then."""
        self._cut_short = self._job.is_cancelled
        return self._cut_short

    def progress(self, done: float, total: float | None = None) -> None:
        progress = to_json({"done": done, "total": total}, "progress")
        self._job.progress = self._job.without_secrets(progress, "the progress")
        self._job.announce()

    def emit(self, chunk: object) -> None:
        """Stream a value. It is stored with this attempt, and can be followed live."""
        value = self._job.without_secrets(to_json(chunk, "chunk"), "a chunk")
        if len(encode(value)) > MAX_CHUNK_BYTES:
            raise LimitExceeded("a chunk may be up to 1 MiB; store more as an artifact")
        self._job.note("chunk", {"chunk": value})
        self._job.keep_pace()

    @cached_property
    def chunks(self) -> list[Json]:
        """What earlier attempts of this step emitted, but for those that a rewind has undone."""
        job, invocation = self._job, self._job.invocation
        rows = read_notes(self._database, notes.chunks_of_task, self.run_id, of=invocation.ticket)
        bodies = (loads(row.content) for row in rows if not invocation.is_undone(row.after_entry))
        return [
            body["chunk"]
            for body in bodies
            if body["at"] < job.started_at or body["attempt"] < self.attempt
        ]

    def put_artifact(self, key: str, content: object) -> None:
        """Store bytes, text or JSON beside the run, in place of any earlier one with that key."""
        job = self._job
        artifact = artifacts.pack(key, content, lambda it: job.without_secrets(it, "an artifact"))
        self._refuse_secret(key, "An artifact's key")

        def put(transaction: Transaction) -> None:
            transaction.all(runs.lock, ids=[self.run_id])
            held = transaction.all(tasks.still_held, ids=[job.row.id], worker=job.host.worker)
            if job.is_closed or not held:
                raise Refused("This attempt has lost its claim, and can store nothing more.")
            artifacts.put(transaction, self.run_id, self.step, artifact)

        self._database.write(put)

    def get_artifact(self, key: str) -> Any:
        """What `put_artifact` was given, or None."""
        try:
            return self._database.peek(lambda tx: artifacts.get(tx, self.run_id, key))
        except NotFound:
            return None

    def dispatch(
        self,
        name: str,
        payload: object = None,
        *,
        key: object = None,
        delay: float | str | timedelta | datetime | None = None,
        priority: str | None = None,
        version: str | None = None,
    ) -> str:
        """Start a run when this step's result commits. Returns its id."""
        value = self._job.without_secrets(checked_json(payload), "a dispatched payload")
        if key is not None:
            self._refuse_secret(checked_key(key), "A run's key")

        def prepare(transaction: Transaction) -> str:
            now, pins = transaction.now(), self._job.invocation.origin.pins
            definition = catalog.with_version(
                transaction, catalog.for_run(transaction, name, pins), version
            )
            state, run_key = admit(definition, value, key)
            id = new_run_id(now)
            if run_key is not None:
                if earlier := self._dispatched.get(f"{name}:{run_key}"):
                    return earlier.run
                if row := transaction.first(runs.by_keys, digests=[key_digest(name, run_key)]):
                    return row.run_id
                id = self._job.host.id_for_key(key_digest(name, run_key))
            due = None if delay is None else due_time(delay, now)
            revision = catalog.revisions[definition]
            effect = Dispatch(id, revision, state, run_key, due, priority_number(priority))
            self._dispatched[effect.run] = effect
            if run_key is not None:
                self._dispatched[f"{name}:{run_key}"] = effect
            self._effects.append(effect)
            return effect.run

        return self._database.peek(prepare)

    def send(
        self,
        run: str,
        event: str,
        payload: object = None,
        *,
        event_key: object = None,
        expect_state: str | None = None,
    ) -> None:
        """Send an event when this step's result commits."""
        value = self._job.without_secrets(checked_json(payload), "an event's payload")
        key = None if event_key is None else checked_key(event_key)
        self._refuse_secret(key, "An event's key")
        self._refuse_secret(expect_state, "`expect_state`")

        def address(transaction: Transaction) -> str:
            if (new := self._dispatched.get(run)) is None:
                return Turn(transaction).recipient(run, event, value)
            check_event(catalog.definition(transaction, new.revision), event, value)
            return new.run

        self._effects.append(
            Delivery(self._database.peek(address), event, value, key, expect_state)
        )

    @property
    def _is_repeat(self) -> bool:
        """Unlike `attempt`, this also knows of an attempt that was lost with its worker."""
        return self._job.invocation.is_repeat

    @property
    def _message_mask(self) -> Mask:
        """For the built-in handlers, which must mask a text before they cut it."""
        return self._job.message_mask

    def _pass_on(self, variables: Mapping[str, str]) -> None:
        """Mask the secrets in environment variables that `shell` gives to its program."""
        assert self._job.binding is not None
        self._job.binding.need_secrets().add_variables(variables)

    def _refuse_secret(self, name: str | None, what: str) -> None:
        """Refuse a key that holds a secret, since masking would make different keys equal."""
        if isinstance(name, str) and self._job.data_mask.text(name) != name:
            raise InvalidInput(f"{what} holds a secret, and would be stored. Use a hash of it.")
