from contextlib import ExitStack

import pytest

from queuety import EventRefused, InvalidInput, RetryLater
from queuety.testing import Mismatch, Scenario, ScenarioFailed

ONE_CALL = "{workflow: w, steps: [{call: 'shop:buy', with: {n: 2}, backoff: [1m, 1h]}]}"


@pytest.fixture
def scenario_of(local_project):
    def open_scenario(definitions, handlers=None, **options):
        file = local_project.write(definitions, handlers)
        scenario = Scenario(file, app_dir=local_project.folder, now="2030-01-01", **options)
        return stack.enter_context(scenario)

    with ExitStack() as stack:
        yield open_scenario


def test_the_clock_moves_for_retries_and_no_further(scenario_of):
    scenario = scenario_of(ONE_CALL)
    scenario.mock("shop:buy", OSError, OSError("down"), {"bought": True})
    scenario.dispatch("w")
    assert scenario.status().finished_at.startswith("2030-01-01T01:01:00")
    assert scenario.calls("shop:buy") == [{"n": 2}] * 3
    with pytest.raises(Mismatch, match=r"\+   bought: true"):
        scenario.expect(state={"bought": False})


def test_timers_fire_in_turn_at_their_own_times_and_schedules_never(scenario_of):
    scenario = scenario_of("""
        workflow: w
        schedule: {every: 1m}
        steps:
          - delay: 1h
          - set: {first: "{{ now }}"}
          - delay: 1h
          - set: {second: "{{ now }}"}
          - delay: 1s
    """)
    scenario.dispatch("w")
    scenario.advance("2h")
    status = scenario.status()
    assert (status.state["first"][11:16], status.state["second"][11:16]) == ("01:00", "02:00")
    for _ in range(10):
        scenario.expect(status="waiting")
        scenario.advance("100ms")
    scenario.expect(status="completed")
    assert len(scenario.client.list_runs()) == 1


@pytest.mark.parametrize(("kind", "key"), [("groups", "concurrency_group"), ("queues", "queue")])
def test_the_clock_moves_for_a_rate_limit(scenario_of, kind, key):
    scenario = scenario_of(f"""
        {{resources: limits, {kind}: {{slow: {{rate_limit: 1/1h}}}}}}
        ---
        workflow: w
        steps: [{{for_each: "[1, 2, 3]", steps: [{{call: "shop:buy", {key}: slow}}]}}]
    """)
    scenario.mock("shop:buy", None)
    scenario.dispatch("w")
    assert scenario.status().finished_at.startswith("2030-01-01T02:00:00")


def test_real_handlers_keep_their_config_and_start_runs_from_beside(scenario_of, local_project):
    local_project.write("{workflow: other, steps: [{set: {ran: true}}]}", file="other.yaml")
    handlers = """
        class Flaky:
            def config(self): return {"max_attempts": 5}
            async def handle(self, ctx, n):
                assert ctx.attempt == 5
                return {"other": ctx.dispatch("other")}
    """
    scenario = scenario_of("{workflow: w, steps: [{call: 'app:Flaky'}]}", handlers)
    scenario.dispatch("w", {"n": 7})
    scenario.expect(run=scenario.status().state["other"], state={"ran": True})
    assert scenario.calls(f"{local_project.module}:Flaky") == [{"n": 7}] * 5


def test_a_guard_is_mocked_where_send_runs_it(scenario_of):
    scenario = scenario_of("""
        machine: door
        states:
          shut: {on: {open: {to: ajar, guard: "locks:fits"}}}
          ajar: {terminal: completed}
    """)
    scenario.mock("locks:fits", False, True)
    scenario.dispatch("door")
    with pytest.raises(EventRefused, match="said no"):
        scenario.send("open")
    assert scenario.send("open").current_state == "ajar"


def test_a_run_that_retries_for_ever_fails(scenario_of, monkeypatch):
    monkeypatch.setattr("queuety.testing.scenario._MOST_RETRY_WAITS", 20)
    scenario = scenario_of(ONE_CALL)
    scenario.mock("shop:buy", RetryLater("1m"))
    with pytest.raises(ScenarioFailed, match=r"never settles.*shop:buy"):
        scenario.dispatch("w")


def test_a_machine_that_loops_for_ever_fails(scenario_of):
    definition = "{machine: m, states: {spin: {action: 'shop:buy', on_done: spin}}}"
    scenario = scenario_of(definition, timeout="300ms")
    scenario.mock("shop:buy", None)
    with pytest.raises(ScenarioFailed, match="never settles"):
        scenario.dispatch("m")


def test_misspelt_names_are_refused(scenario_of):
    scenario = scenario_of(ONE_CALL)
    with pytest.raises(InvalidInput, match="Did you mean 'shop:buy'"):
        scenario.mock("shop:bye", None)
    scenario.mock("shop:buy", None)
    scenario.dispatch("w")
    with pytest.raises(InvalidInput, match="Did you mean 'status'"):
        scenario.expect(statsu="completed")
