"""The product must do what an independent model of docs/language.md does.

QUEUETY_MODEL_SEEDS=2000 runs more seeds, and QUEUETY_MODEL_SEED=7 runs one alone. A seed fixes the
definitions, the way in and the database, but a worker's threads may still finish in another order.
"""

import os
from contextlib import contextmanager, nullcontext

import pytest

from tests.model.case import SHARE, Case
from tests.model.reach import Reach
from tests.model.ways import InScenario, NewWorkers, WarmWorker

COUNT = int(os.environ.get("QUEUETY_MODEL_SEEDS", SHARE))
ONLY = os.environ.get("QUEUETY_MODEL_SEED")
SEEDS = [int(ONLY)] if ONLY else list(range(COUNT))
RARE_STATEMENTS = 13  # of the model, for corners that take luck or a race to reach
WAYS = [WarmWorker, NewWorkers, InScenario, WarmWorker, NewWorkers]

pytestmark = pytest.mark.timeout(600)


def way_of(seed):
    return WAYS[seed % len(WAYS)]


def is_on_postgresql(seed):
    return seed % 6 == 0 and way_of(seed) is not InScenario


def batches(on_postgresql):
    for start in range(0, len(SEEDS), SHARE):
        batch = SEEDS[start : start + SHARE]
        seeds = [seed for seed in batch if is_on_postgresql(seed) == on_postgresql]
        yield from [pytest.param(seeds, id=f"{batch[0]}-{batch[-1]}")] if seeds else []


@contextmanager
def database_on(server):
    url = server.create_database()
    try:
        yield url
    finally:
        server.drop_database(url)


@pytest.fixture(autouse=True)
def quiet(caplog):
    """The workers' reports of failed attempts would bury the difference."""
    caplog.set_level("CRITICAL", logger="queuety")


@pytest.mark.parametrize("seeds", list(batches(on_postgresql=False)))
def test_on_sqlite(seeds, tmp_path):
    reach = Reach()
    is_ordinary_share = seeds[0] < SHARE <= len(SEEDS)
    for seed in seeds:
        file = tmp_path / f"{seed}.db"
        case = Case(seed, way_of(seed), str(file), tmp_path)
        case.record()
        with reach.watching() if is_ordinary_share else nullcontext():
            case.replay()
        file.unlink(missing_ok=True)
    if is_ordinary_share:
        missed = reach.missed()
        assert len(missed) <= RARE_STATEMENTS, "\n".join(missed)
        assert not [each for each in missed if "def run_" in each]


@pytest.mark.parametrize("seeds", list(batches(on_postgresql=True)))
def test_on_postgresql(seeds, postgres, tmp_path):
    for seed in seeds:
        with database_on(postgres) as url:
            case = Case(seed, way_of(seed), url, tmp_path)
            case.record()
        case.replay()
