"""Respells a pattern where jsonschema-rs would refuse it, or not read it as its author does."""

import re

# An escape, a set or a count is matched whole, so that its inside isn't taken for syntax.
_TOKEN = re.compile(
    r"""
    (?P<set> \[ (?: \^?\] (?=[^[]*\[?\]) )? (?:\\.|[^\]\\])*+ \]? )
    | (?P<group> \( (?!\?) | \(\?P?< (?P<name>\w+) > )
    | (?:\\k<|\(\?P=) (?P<backreference>\w+) [>)]
    | \{ (?P<up_to>,\d*) \}
    | \{\d+,?\d*\} | \\[pPu]\{[^{}]*\} | \\. | [{}.]
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\.")
# jsonschema-rs lets `\d` and `\w` match beyond ASCII in a pattern that has a lookaround.
_IN_A_SET = {r"\d": "0-9", r"\w": "0-9A-Z_a-z", r"\<": "<", r"\>": ">"}
_ELSEWHERE = {
    **{escape: f"[{members}]" for escape, members in _IN_A_SET.items()},
    r"\D": "[^0-9]",
    r"\W": "[^0-9A-Z_a-z]",
    r"\Z": "$",
    ".": "(?R:.)",  # in this mode a dot matches neither `\r` nor `\n`
    "[^]": r"[\s\S]",
    "[]": r"[^\s\S]",
    "{": r"\{",
    "}": r"\}",
}


def respelt(pattern: str) -> str:
    r"""The pattern for jsonschema-rs. Python's `\Z`, `{,3}`, `[^]]` and `(?P=name)` work too."""
    groups = (token["name"] for token in _TOKEN.finditer(pattern) if token["group"])
    numbers = {name: number for number, name in enumerate(groups, 1) if name}

    def respell(token: re.Match[str]) -> str:
        if token["set"] and token["set"] not in _ELSEWHERE:
            return _ESCAPE.sub(lambda escape: _IN_A_SET.get(escape[0], escape[0]), token["set"])
        if token["backreference"] in numbers:
            return rf"(?:\{numbers[token['backreference']]})"
        if token["up_to"]:
            return f"{{0{token['up_to']}}}"
        return "(" if token["group"] else _ELSEWHERE.get(token[0], token[0])

    return _TOKEN.sub(respell, pattern)
