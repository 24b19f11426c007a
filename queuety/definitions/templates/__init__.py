"""Jinja2 parses templates and lends its filters and tests; the tree then becomes closures.

That is many times quicker than rendering, and a tighter sandbox: a dot only ever reads a key,
so no Python attribute is within a template's reach.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Scope: TypeAlias = Mapping[str, Any]  # the names that a template can read, such as `state`
Evaluator: TypeAlias = Callable[[Scope], Any]  # a compiled template
