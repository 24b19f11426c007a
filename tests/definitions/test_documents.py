from pathlib import Path

import pytest

from queuety.definitions.documents import load_documents
from queuety.definitions.loader import MAX_NESTING, YamlError


def load(text):
    (document,) = load_documents(text, Path("file.yaml"))
    return document


@pytest.mark.parametrize("text", ["on", "off", "yes", "no", "10:00", "2027-01-02", "02142", "1_0"])
def test_what_yaml_1_1_would_convert_stays_text(text):
    assert load(f"{text}: {text}").written == {text: text}


@pytest.mark.parametrize(
    ("text", "value"),
    [("-12", -12), ("0", 0), ("0x1f", 31), ("1e3", 1e3), ("0.5", 0.5), ("True", True), ("~", None)],
)
def test_the_core_schema(text, value):
    assert repr(load(f"{text}: [{text}, '{text}']").written) == repr({text: [value, text]})


def test_a_version_is_kept_as_typed():
    old, new = (load(f"resources: r\nversion: {version}") for version in ("1.1", "1.10"))
    assert (old.version, new.version) == ("1.1", "1.10")
    assert old.hash != new.hash


def test_a_merged_key_may_be_overridden():
    document = load("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b], '<<': 4}")
    assert document.written["c"] == {"x": 3, "y": 1, "z": 2, "<<": 4}
    assert not document.errors


def test_each_document_has_its_own_source_and_places():
    text = "# first\nresources: a\n---\n# second\nworkflow: b\nsteps:\n  - stop: true\n---\n"
    first, second = load_documents(text, Path("file.yaml"))
    assert first.source == "# first\nresources: a\n"
    assert load(second.source).hash == second.hash
    assert second.position(("steps", 0, "stop")) == (7, 11)
    assert second.position(("steps", 0, "stop"), key=True) == (7, 5)
    assert second.position(("steps", 0, "absent")) == (7, 5)


PLAIN = """
machine: m
initial: b
input: {properties: {description: {type: string}}}
states:
  b: {action: [{set: {description: x}}], on: {description: {to: a}}}
  a: {terminal: completed}
"""


def test_the_hash_ignores_all_that_is_not_behaviour():
    dressed = """
    # A comment.
    x-end: &end {terminal: completed, description: The end.}
    description: Any words.
    states:
      b:
        on: {description: {to: "a", description: Go on.}}
        action:
          - {description: A step., set: {description: x}}
      a: *end
    input: {description: A., properties: {description: {type: string, description: B.}}}
    machine: m
    """
    assert load(dressed).hash == load(PLAIN).hash


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("description: x", "description: y"),
        ("{description: {type: string}}", "{}"),
        ("{description: {to: a}}", "{}"),
        ("{type: string}", "{type: string, default: {description: x}}"),
        ("initial: b", "initial: a"),
    ],
)
def test_the_hash_follows_data_that_is_named_description(old, new):
    assert load(PLAIN.replace(old, new)).hash != load(PLAIN).hash


def test_nesting_is_allowed_up_to_its_limit():
    assert load("[" * MAX_NESTING + "1" + "]" * MAX_NESTING).root.height == MAX_NESTING


def _aliases(first, width, levels):
    rest = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * width)}]" for n in range(levels))
    return "\n".join([f"a0: &a0 {first}", *rest])


@pytest.mark.parametrize(
    "text",
    [
        "[" * 10**6,
        "- " * 10**5,
        _aliases(1, 9, 20),
        _aliases(1, 1, 99),
        _aliases("x" * 10**6, 3, 3),
    ],
    ids=["flow", "block", "wide aliases", "deep aliases", "long aliases"],
)
def test_past_a_limit_a_file_is_refused(text):
    with pytest.raises(YamlError) as caught:
        load(text)
    assert caught.value.code == "file-limit"


def test_an_alias_inside_its_own_anchor_is_refused():
    with pytest.raises(YamlError, match="No anchor &a is complete"):
        load("&a [*a]")
