import json
from xml.etree import ElementTree

import pytest

from queuety import InvalidDefinition, NotFound
from queuety.testing import run_scenarios

DOOR = """\
machine: door
states:
  shut:
    on:
      open: {to: ajar, guard: "app:allowed"}
      weld: welded
  ajar:
    action: app:creak
    after: [{delay: 1m, to: shut}]
  welded: {terminal: completed}
"""
HANDLERS = """
def allowed(): return True
def creak():
    print("creak")
    return {"noise": {"kind": "creak", "loud": True}}
"""
OPENS = """\
test: it opens
definition: door
steps:
  - send: open
  - expect:
      current_state: ajar
      state:
        noise: {kind: creak}
"""


@pytest.fixture
def play(local_project):
    def play(scenario, definitions=DOOR, handlers=HANDLERS):
        local_project.write(definitions, handlers)
        file = local_project.write(scenario, file="main.test.yaml")
        return run_scenarios([file], local_project.folder)

    return play


def test_a_lone_file_finds_its_definition_and_lists_what_it_missed(play, capsys):
    outcome = play(OPENS)
    assert outcome.passed
    assert [(each.line, each.kind, each.name) for each in outcome.unreached] == [
        (6, "transition", "shut on weld -> welded"),
        (9, "transition", "ajar after 1m -> shut"),
    ]
    assert "main.yaml:6: transition shut on weld" in outcome.as_text()
    assert capsys.readouterr().out == ""


def test_a_failure_is_a_diff_at_the_line_that_differs(play):
    outcome = play(OPENS.replace("kind: creak", "kind: bang"))
    text = outcome.as_text()
    assert not outcome.passed
    assert "main.test.yaml:8: state.noise.kind is not as expected" in text
    assert "-     kind: bang\n  +     kind: creak" in text
    assert "loud" not in text
    assert json.loads(json.dumps(outcome.as_json()))["scenarios"][0]["failure"]["line"] == 8


@pytest.mark.parametrize("noise", ["{loud: 1}", "{pitch: null}", "[]"])
def test_near_matches_fail(play, noise):
    assert not play(OPENS.replace("{kind: creak}", noise)).passed


def test_junit_holds_any_name(play):
    failing = OPENS.replace("it opens", '"<\\e[31m & 門>"').replace("ajar", "shut")
    outcome = play(f"{OPENS}---\n{failing}")
    suite = ElementTree.fromstring(outcome.as_junit())[0]
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite[1].get("name") == "<\\x1b[31m & 門>"
    assert "+ current_state: ajar" in suite[1].find("failure").text
    assert "\x1b" not in outcome.as_text()


def test_a_refusal_fails_unless_it_is_expected(play):
    scenario = """\
        test: locked
        definition: door
        mocks: {"app:allowed": [{returns: false}, {returns: true}]}
        steps:
          - {send: open, refused: true}
          - expect: {current_state: shut, calls: {"app:allowed": 1}}
          - send: open
          - send: open
    """
    (failure,) = (each.failure for each in play(scenario).failures)
    assert failure.line == 8
    assert "not allowed in state 'ajar'" in failure.message


def test_an_event_that_should_be_refused_and_is_not_fails(play):
    outcome = play(OPENS.replace("send: open", "{send: open, refused: true}"))
    assert "should have been refused, and was applied" in outcome.as_text()


@pytest.mark.parametrize(("error", "calls"), [("Boom", 3), ("PermanentError", 1)])
def test_a_mock_raises_by_name_and_need_not_import(play, error, calls):
    scenario = f"""\
        test: it fails
        definition: pay
        mocks: {{"bank.charge": {{raises: {error}}}}}
        steps:
          - expect: {{status: failed, error: {{type: {error}}}, calls: {{"bank:charge": {calls}}}}}
    """
    outcome = play(scenario, "{workflow: pay, steps: [{call: 'bank:charge'}, {set: {paid: 1}}]}")
    assert outcome.passed, outcome.as_text()
    assert [each.name for each in outcome.unreached] == ["set"]


def test_a_handler_that_neither_imports_nor_is_mocked_fails(play):
    assert "has no 'creak'" in play(OPENS, handlers="def allowed(): return True").as_text()


def test_an_invalid_scenario_is_an_error(play):
    with pytest.raises(InvalidDefinition, match=r"main\.test\.yaml:4"):
        play(OPENS.replace("send: open", "send: opne"))


def test_an_invalid_definition_beside_the_scenario_is_an_error(play):
    with pytest.raises(InvalidDefinition, match=r"main\.yaml:6"):
        play(OPENS, DOOR.replace("weld: welded", "weld: wedled"))


def test_no_scenario_is_an_error(local_project):
    with pytest.raises(NotFound, match="no scenario"):
        run_scenarios(local_project.write(DOOR, HANDLERS))
