import json

import pytest
from jsonschema import Draft202012Validator

from queuety.definitions.build_steps import STEP_TYPES
from queuety.definitions.schemas import SCHEMA_KINDS, load_schema
from queuety.errors import NotFound


def keys(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", {}).items()
        for part in schema.values():
            yield from keys(part)


@pytest.mark.parametrize("kind", SCHEMA_KINDS)
def test_a_schema_is_valid_whole_and_describes_every_key(kind):
    schema = load_schema(kind)
    Draft202012Validator.check_schema(schema)
    assert ".schema.json" not in json.dumps(schema)
    assert [key for key, part in keys(schema) if not part.get("description")] == []


def test_the_schema_and_the_model_have_the_same_kinds_of_step():
    kinds = load_schema("workflow")["$defs"]["step"]["oneOf"]
    assert {each["required"][0] for each in kinds} == STEP_TYPES.keys()


@pytest.mark.parametrize(
    "step", [{}, {"stop": True, "queue": "a"}, {"stop": True, "delay": 1}, {"for_each": "state.a"}]
)
def test_an_editor_would_refuse_a_bad_step(step):
    validator = Draft202012Validator(load_schema("workflow"))
    assert not validator.is_valid({"workflow": "w", "steps": [step]})


def test_an_unknown_kind():
    with pytest.raises(NotFound, match="Did you mean 'workflow'"):
        load_schema("workflows")
