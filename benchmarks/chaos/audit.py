"""The check. It reads the tables with plain SQL, and the handlers' marks, and asks no engine."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench
from benchmarks.chaos.kinds import GROUP_LIMIT, GROUPS, KINDS

Json = dict[str, Any]
Ledger = Mapping[str, tuple[str, int]]  # the name and n of each run that `dispatch` acknowledged


@dataclass
class StoredRun:
    id: str
    name: str
    status: str
    last_entry: int
    entries: list[Json] = field(default_factory=list)

    @property
    def n(self) -> int | None:
        return self.entries[0].get("payload", {}).get("total") if self.entries else None

    def of_kind(self, kind: str) -> list[Json]:
        return [entry for entry in self.entries if entry["kind"] == kind]

    def results(self) -> list[Json]:
        """What the marking handlers returned."""
        succeeded = self.of_kind("attempt_succeeded")
        return [it for it in succeeded if isinstance(it.get("output"), dict)]


class Audit:
    def __init__(self, bench: Bench, ledger: Ledger, marks: Path) -> None:
        self._bench, self._ledger = bench, ledger
        rows = bench.sql("SELECT id, name, status, last_entry FROM queuety_runs")
        self.runs = {row[0]: StoredRun(*row) for row in rows}
        for id, page in bench.sql(
            "SELECT run_id, entries FROM queuety_timeline ORDER BY last_entry"
        ):
            if id in self.runs:
                self.runs[id].entries += json.loads(page)
        lines = map(json.loads, marks.read_text().splitlines())
        self.marks = {mark["output"]["token"]: mark for mark in lines}
        self.recorded = {
            it["output"]["token"]: run for run in self.runs.values() for it in run.results()
        }

    def problems(self) -> list[str]:
        found = [*self._census(), *self._leftovers(), *self._order(), *self._limits()]
        for run in self.runs.values():
            faults = (*_history(run), *_ending(run), *self._provenance(run))
            found += (f"{run.name} {run.id}: {fault}" for fault in faults)
        return found

    def attempts_lost(self) -> int:
        return sum(len(run.of_kind("attempt_lost")) for run in self.runs.values())

    def _census(self) -> Iterator[str]:
        yield from (f"run {id} is lost" for id in self._ledger.keys() - self.runs.keys())
        roots = self._ledger.values()
        wanted = Counter((each, n) for name, n in roots for each in (name, *KINDS[name].starts))
        found = Counter((run.name, run.n) for run in self.runs.values())
        for name, n in wanted.keys() | found.keys():
            if found[name, n] != wanted[name, n]:
                yield f"{name} {n} exists {found[name, n]} times, not {wanted[name, n]}"

    def _leftovers(self) -> Iterator[str]:
        for table in ("queuety_tasks", "queuety_outbox"):
            if rows := self._bench.sql(f"SELECT * FROM {table}"):
                yield f"{len(rows)} rows are left in {table}, such as {rows[0]}"

    def _order(self) -> Iterator[str]:
        for mark in self.marks.values():
            if mark["after"] and mark["after"] not in self.recorded:
                yield f"task {mark['key']} built on a result that was never committed"

    def _limits(self) -> Iterator[str]:
        """Only recorded attempts count: one that lost its claim may be stalled in its handler."""
        changes = defaultdict(list)
        for token, mark in self.marks.items():
            if mark["step"] == "limited" and token in self.recorded:
                group = (self.recorded[token].n or 0) % GROUPS
                changes[group] += [(mark["began"], 1), (mark["ended"], -1)]
        for group, steps in changes.items():
            if (most := max(accumulate(change for _, change in sorted(steps)))) > GROUP_LIMIT:
                yield f"group {group} ran {most} tasks at once, past its limit"

    def _provenance(self, run: StoredRun) -> Iterator[str]:
        for result in run.results():
            mark = self.marks.get(result["output"]["token"], {"key": ":0", "output": None})
            id, ticket = mark["key"].split(":")
            if (id, int(ticket), mark["output"]) != (run.id, result["of"], result["output"]):
                yield f"no handler returned the result in entry {result['id']}"


def _history(run: StoredRun) -> Iterator[str]:
    if [entry["id"] for entry in run.entries] != list(range(1, run.last_entry + 1)):
        yield "its timeline has a gap or a repeat"
    ends = [*run.of_kind("step_completed"), *run.of_kind("attempt_succeeded")]
    for step, count in Counter(entry["of"] for entry in ends).items():
        if count > 1:
            yield f"step {step} is recorded {count} times"


def _ending(run: StoredRun) -> Iterator[str]:
    kind, outputs = KINDS[run.name], [result["output"] for result in run.results()]
    if run.status in ("running", "waiting"):
        yield f"it is stuck, {run.status}, after {run.entries[-1:]}"
        return
    turned_away = len(run.of_kind("event_duplicate")) + len(run.of_kind("event_refused"))
    facts = {
        "status": (run.status, kind.status),
        "result": ([it["result"] for it in outputs if "result" in it], [kind.result(run.n or 0)]),
        "number of results": (len(outputs), kind.results),
        "number of events": (len(run.of_kind("event_received")) - turned_away, kind.accepts),
    }
    for what, (found, expected) in facts.items():
        if found != expected:
            yield f"its {what} is {found}, not {expected}"
