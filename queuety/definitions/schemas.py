"""The JSON Schemas of the language, each made whole with the shared parts that it uses."""

import json
import re
from pathlib import Path

from queuety.definitions.canonical import KINDS
from queuety.errors import NotFound, did_you_mean
from queuety.values import JsonObject

SCHEMA_KINDS = (*KINDS, "test")

_PACKAGE = Path(__file__).parent.parent
_COMMON = "common.schema.json"


def load_schema(kind: str) -> JsonObject:
    if kind not in SCHEMA_KINDS:
        hint = did_you_mean(kind, SCHEMA_KINDS) or f" Choose one of {', '.join(SCHEMA_KINDS)}."
        raise NotFound(f"There is no schema for {kind!r}.{hint}")
    schema, common = _read(f"{kind}.schema.json"), _read(_COMMON)["$defs"]
    parts = schema.setdefault("$defs", {})
    while wanted := set(re.findall(r'"#/\$defs/(\w+)"', json.dumps(schema))) - parts.keys():
        parts.update((name, common[name]) for name in sorted(wanted))
    return schema


def _read(name: str) -> JsonObject:
    # A wheel carries the folder inside the package; a checkout has it beside the package.
    root = _PACKAGE if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent
    text = (root / "schemas" / name).read_text(encoding="utf-8")
    schema: JsonObject = json.loads(text.replace(f'"{_COMMON}#', '"#'))
    return schema
