import os
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from queuety import Queuety
from queuety.engine import drive
from queuety.engine.steps import for_each
from queuety.records import restore_points
from tests.simulation.definitions import Maker
from tests.simulation.world import World

SEEDS = int(os.environ.get("QUEUETY_SIMULATION_SEEDS", "120"))


def simulate(q, random, kind):
    world = World(q, random)
    root = getattr(Maker(random, ["middle", "leaf"]), kind)("root")
    middle = Maker(random, ["leaf"]).workflow("middle")
    middle["steps"] = middle["steps"][:1]
    leaf = {"workflow": "leaf", "steps": Maker(random).steps(0)}
    world.publish([root, middle, leaf])
    earlier = {run.id for run in q.list_runs(limit=100_000)}

    def runs():
        return [run.id for run in q.list_runs(limit=100_000)[::-1] if run.id not in earlier]

    q.dispatch("root", {"a": random.choice([0, "z" * 6000])})
    faults = random.choice([0, 0.1, 0.3])
    for _ in range(80):
        if not world.step(faults) or random.random() < 0.15:
            world.meddle(runs()[:4])
    while world.step(faults=0):
        pass
    for run in runs():
        world.check_history(run)
        world.check_at_rest(run)
    return world


@pytest.mark.parametrize("first", range(0, SEEDS, 20))
def test_every_run_ends_or_waits_for_a_stated_reason(tmp_path, first):
    for seed in range(first, first + 20):
        print("seed", seed)
        with Queuety(tmp_path / f"{seed}.db") as q:
            simulate(q, Random(seed), "machine" if seed % 3 == 0 else "workflow")


@pytest.mark.parametrize("first", range(0, SEEDS // 3, 10))
def test_the_same_holds_where_work_is_spread_over_many_turns(tmp_path, monkeypatch, first):
    monkeypatch.setattr(restore_points, "CHECKPOINT_EVERY", 8)
    monkeypatch.setattr(for_each, "WINDOW", 2)
    monkeypatch.setattr(drive, "ENTRIES_PER_INPUT", 6)
    for seed in range(first, first + 10):
        print("seed", seed)
        with Queuety(tmp_path / f"{seed}.db") as q:
            simulate(q, Random(-seed), "machine" if seed % 3 == 0 else "workflow")


def test_the_same_holds_on_postgresql(postgres_db):
    with Queuety(postgres_db) as q:
        for seed in range(12):
            print("seed", seed)
            simulate(q, Random(seed), "machine" if seed % 3 == 0 else "workflow")


@settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=True))
def test_the_fold_of_a_random_machine_always_equals_its_stored_state(tmp_path_factory, random):
    with Queuety(tmp_path_factory.mktemp("machine") / "q.db") as q:
        world = World(q, random)
        world.publish([Maker(random).machine("root")])
        run = q.dispatch("root", {"a": 0})
        for _ in range(40):
            if not world.step(faults=0.2) or random.random() < 0.4:
                world.meddle([run])
            status = q.status(run)
            assert q.state_at(run, status.last_entry) == status.state
