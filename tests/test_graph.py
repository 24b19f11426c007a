import re
from pathlib import Path

import pytest

from queuety.definitions.build import build
from queuety.definitions.documents import load_documents
from queuety.graph import dot, graph_of, mermaid


def definition(text):
    (document,) = load_documents(text, Path("test.yaml"))
    return build(document.content)


def edges(text):
    """Each edge as text, with nodes by their labels."""
    graph = graph_of(definition(text))
    labels = {node.id: node.label for node in graph.nodes}
    assert len(labels) == len(graph.nodes)
    return {
        f"{labels[it.source]} {'.' if it.dashed else '-'}{it.label}> {labels[it.target]}"
        for it in graph.edges
    }


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("{call: m.a}, {steps: [{call: m.b}]}", "start -> a; a -> b; b -> end"),
        ("{append: {a: 1, b: 2}}", "start -> append to a, b; append to a, b -> end"),
        ("{call: m.a, if: '{{ x }}'}", "start -> if x; if x -yes> a; if x -no> end; a -> end"),
        (
            "{switch: [{if: x, call: m.a}, {call: m.b}]}",
            "start -> switch; switch -x> a; switch -else> b; a -> end; b -> end",
        ),
        (
            "{switch: [{if: x, fail: no}]}",
            "start -> switch; switch -x> fail; switch -else> end",
        ),
        (
            "{parallel: [{call: m.c, depends_on: [a]}, {call: m.a}, {call: m.b}]}",
            "start -> parallel; parallel -> a; parallel -> b; a -> c; b -> need all; "
            "c -> need all; need all -> end",
        ),
        (
            "{name: each, for_each: xs, need: any, steps: [{delay: 5m}]}",
            "start -> each; each -> delay 5m; delay 5m -> need 1; need 1 -> end",
        ),
        (
            "{repeat: [{call: m.a}], until: x}",
            "start -> repeat until x; repeat until x -pass> a; a -> repeat until x; "
            "repeat until x -done> end",
        ),
        (
            "{call: m.a, catch: [], compensate: [{call: m.undo}]}",
            "start -> a; a .catch> go on; a .compensate> undo; a -> end; go on -> end",
        ),
        (
            "{name: try, steps: [{call: m.a}], catch: [{stop: true}]}",
            "start -> try; try -> a; try .catch> stop; a -> end",
        ),
    ],
)
def test_the_flow_of_steps(steps, expected):
    assert edges(f"workflow: w\nsteps: [{steps}]") == set(expected.split("; "))


def test_the_blocks_that_end_a_run():
    text = "{workflow: w, steps: [call: m.a], on_failure: [call: m.b], finally: [call: m.c]}"
    assert edges(text) == {
        *("start -> a", "start .on failure> b", "a -> finally", "b -> finally"),
        *("finally -> c", "c -> end"),
    }


def test_a_machine():
    text = """
        machine: m
        on: {quit: over}
        states:
          idle:
            on: {go: [{to: busy, if: x, guard: m.ok}, {set: {n: 1}}]}
            after: [{delay: 1h, to: over, steps: [start: remind]}]
          busy: {action: m.work, on_done: over, on_error: idle}
          over: {terminal: completed}
    """
    assert edges(text) == {
        *("start -> idle", "idle -go if x [m.ok]> busy", "idle -go (stays)> idle"),
        *("idle .after 1h / start remind> over", "busy -on done> over", "busy .on error> idle"),
        "any state -quit> over",
    }


def test_a_step_is_found_by_its_path():
    workflow = definition("{workflow: w, steps: [{parallel: [{call: 'm:a', if: x}]}]}")
    nodes = {node.id: node for node in graph_of(workflow).nodes}
    (call,) = workflow.body.steps[0].branches
    assert (nodes[call.path].label, nodes[call.path].detail) == ("a", "m:a")
    assert {id for id in nodes if "#" not in id} <= set(workflow.steps)


def test_both_formats():
    workflow = definition("{workflow: w, steps: [{call: 'm:fetch_user', catch: [fail: x]}]}")
    assert mermaid(workflow).splitlines()[:3] == [
        "flowchart TD",
        '  n0(("start"))',
        '  n1["fetch_user<br>m:fetch_user"]',
    ]
    assert '  n1 -.->|"catch"| n2' in mermaid(workflow).splitlines()
    assert dot(workflow).startswith('digraph "w" {\n')
    assert '  n1 -> n2 [label="catch", style=dashed];' in dot(workflow).splitlines()


def test_names_stay_text():
    name = r'"] <b>&amp; `_é_` fa:fa-x \N'
    workflow = definition(f"{{workflow: w, steps: [{{name: '{name}', stop: true}}]}}")
    label = re.search(r'n1\(\["(.*)<br>stop"\]\)', mermaid(workflow))[1]
    assert not set(label) & set('"<>&`_:')
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == name
    assert r'label="\"] <b>&amp;amp; `_é_` fa:fa-x \\N\nstop"' in dot(workflow)


def test_a_label_is_one_short_printable_line():
    text = '{workflow: w, steps: [{name: "a\\n\\e[2J' + "x" * 200 + '", stop: true}]}'
    assert graph_of(definition(text)).nodes[1].label == "a �[2J" + "x" * 73 + "…"
