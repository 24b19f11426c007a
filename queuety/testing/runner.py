"""Plays `*.test.yaml` files."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from time import perf_counter

from queuety.client.arguments import PathLike
from queuety.definitions.documents import Document
from queuety.definitions.steps import Location
from queuety.errors import EventRefused, InvalidInput, NotFound, QueuetyError
from queuety.testing.coverage import Coverage
from queuety.testing.expectations import Mismatch, ScenarioFailed
from queuety.testing.library import Library
from queuety.testing.mocks import outcomes_of
from queuety.testing.outcome import Failure, Outcome, Verdict
from queuety.testing.scenario import Scenario
from queuety.values import JsonObject
from queuety.worker.settings import log


def run_scenarios(paths: PathLike | Sequence[PathLike], app_dir: PathLike | None = None) -> Outcome:
    """Raises a `QueuetyError` where a file is invalid, or where there is no scenario."""
    library = Library([paths] if isinstance(paths, str | os.PathLike) else paths, app_dir)
    if not (documents := library.named.scenarios):
        places = ", ".join(map(str, library.paths))
        raise NotFound(f"There is no scenario in {places}. Write one in a *.test.yaml file.")
    for document in documents:
        library.require(document.content["definition"])
    coverage = Coverage(library)
    with _quietly():
        verdicts = [_run_scenario(document, library, coverage) for document in documents]
    return Outcome(verdicts, coverage.unreached())


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep handlers' prints, and the worker's warnings of mocked failures, out of the report."""
    log.addHandler(silence := logging.NullHandler())
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        log.removeHandler(silence)


def _run_scenario(document: Document, library: Library, coverage: Coverage) -> Verdict:
    began = perf_counter()
    with Scenario(library) as scenario:
        failure = _play(document, scenario)
        coverage.add(scenario.client)
    return Verdict(
        test=document.name,
        definition=document.content["definition"],
        file=str(document.file),
        line=document.position(("test",)).line,
        seconds=round(perf_counter() - began, 3),
        passed=failure is None,
        failure=failure,
    )


def _play(document: Document, scenario: Scenario) -> Failure | None:
    script = document.content
    at: Location = ("definition",)
    try:
        for handler, written in script.get("mocks", {}).items():
            scenario.mock(handler, *outcomes_of(written))
        scenario.dispatch(script["definition"], script.get("payload"))
        for index, step in enumerate(script["steps"]):
            at = ("steps", index)
            _take(step, scenario)
    except (ScenarioFailed, QueuetyError) as error:
        at = (*at, "expect", *error.location) if isinstance(error, Mismatch) else at
        return Failure(document.position(at, key=True).line, str(error))
    return None


def _take(step: JsonObject, scenario: Scenario) -> None:
    if "expect" in step:
        scenario.expect(**step["expect"])
    elif "advance" in step:
        scenario.advance(step["advance"])
    elif step.get("refused"):
        _expect_refusal(step, scenario)
    else:
        scenario.send(step["send"], step.get("payload"))


def _expect_refusal(step: JsonObject, scenario: Scenario) -> None:
    try:
        sent = scenario.send(step["send"], step.get("payload"))
    except (EventRefused, InvalidInput):
        return
    raise ScenarioFailed(f"{step['send']!r} should have been refused, and was {sent.outcome}.")
