import json
import subprocess
import sys
from pathlib import Path

from queuety.definitions.build import build
from queuety.definitions.build_steps import STEP_TYPES
from queuety.definitions.documents import load_documents

WORKFLOW = """
workflow: w
defaults: {queue: slow, max_attempts: 5, priority: low}
deadline: 1h
schedule: [{every: 90s}, {cron: "0 2 * * *", timezone: Asia/Tokyo, overlap: buffer}]
steps:
  - {call: "app.jobs:fetch", priority: high, backoff: [1s, 2m], catch: [], compensate: [stop: true]}
  - parallel:
      - {name: last, delay: 1s, depends_on: [set]}
      - set: {a: "{{ state.a }}"}
    need: any
  - {for_each: [1, "{{ state.a }}"], as: n, steps: [steps: [unset: [a], append: {b: 1}]]}
  - {repeat: [switch: [fail: no]], while: state.a}
  - {wait_for: [a, b], need: 2}
  - workflow: child
  - start: child
  - wait_for_runs: state.ids
  - {send: go, target: "w:1"}
"""
MACHINE = """
machine: m
defaults: {queue: guards}
on: {quit: end, restart: first}
states:
  first:
    action: app:Act
    on: {go: [{to: end, guard: "app:May", with: {a: 1}}, first]}
    after: [{delay: 1h, to: end}]
  end: {terminal: cancelled}
"""


def content(text):
    return next(load_documents(text, Path("file.yaml"))).content


def test_every_kind_of_step_is_built_with_a_path_of_its_own():
    workflow = build(content(WORKFLOW))
    steps = list(workflow.body.walk())
    assert {step.kind for step in steps} == STEP_TYPES.keys()
    assert len(workflow.steps) == len(steps)
    call, group, loop, _, wait, child, *_ = workflow.body.steps
    assert (call.name, call.catch.steps, group.name) == ("fetch", (), "parallel")
    assert (group.need, group.branches[0].depends_on) == (1, (1,))
    assert loop.items.evaluate({"state": {"a": 2}}) == [1, 2]
    assert (wait.events, wait.listed, child.payload.source) == (("a", "b"), True, {})
    assert (workflow.deadline, workflow.schedules[0].every) == (3600, 90)


def test_the_step_wins_over_config_which_wins_over_defaults():
    configs = {"app.jobs:fetch": {"max_attempts": 7, "priority": "urgent"}}
    policy = build(content(WORKFLOW), configs).body.steps[0].policy
    assert (policy.queue, policy.max_attempts, policy.priority) == ("slow", 7, 1)
    assert policy.backoff == (1, 120)


def test_a_machine():
    machine = build(content(MACHINE))
    first = machine.states[machine.initial]
    guard = first.on["go"][0].guard
    assert (first.name, first.action.handler) == ("first", "app:Act")
    assert (guard.method, guard.policy.queue, guard.arguments["a"].source) == (
        "allows",
        "guards",
        1,
    )
    interrupting = {path for path, each in machine.transitions.items() if each.interrupt}
    assert interrupting == {"on.quit", "states.first.after[0]"}


def test_resources():
    resources = build(content("resources: r\ngroups: {a: {rate_limit: 60/m, cost_budget: 2}}"))
    assert (resources.groups["a"].rate_limit, resources.groups["a"].cost_budget) == ((60, 60), 2)


def test_building_imports_no_heavy_library():
    program = (
        "import json, sys; from queuety.definitions.build import build;"
        "build(json.loads(sys.argv[1]));"
        "print({'yaml', 'jinja2', 'jsonschema'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", program, json.dumps(content(WORKFLOW))]
    assert subprocess.check_output(command, text=True).strip() == "set()"
