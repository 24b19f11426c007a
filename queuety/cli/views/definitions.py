"""What is applied, and what `apply` changes."""

from collections.abc import Iterator, Sequence

from queuety.cli.layout import paint, sections, table
from queuety.cli.views.times import relative
from queuety.client.results import Applied, DefinitionInfo
from queuety.text import count, escape, lines_of

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def definitions_view(definitions: Sequence[DefinitionInfo]) -> Iterator[str]:
    rows = (
        (
            each.name,
            each.kind,
            each.version or each.hash[:12],
            each.applied_at and relative(each.applied_at),
            " ".join((each.description or "").split()),
        )
        for each in definitions
    )
    return table(("NAME", "KIND", "VERSION", "APPLIED", "DESCRIPTION"), rows, last="clip")


def changes_view(changes: Sequence[Applied]) -> Iterator[str]:
    rows = ((each.change, each.name, each.kind, each.version or each.hash[:12]) for each in changes)
    return sections(
        table(("CHANGE", "NAME", "KIND", "VERSION"), rows),
        *(_diff(each.diff) for each in changes if each.diff),
        (escape(f"{each.name}: {line}") for each in changes for line in _consequences(each)),
    )


def _diff(diff: str) -> list[str]:
    return [paint(line, _DIFF_COLOURS.get(line[:1])) for line in lines_of(diff)]


def _consequences(change: Applied) -> Iterator[str]:
    if older := change.live_runs_on_older_versions:
        yield f"{count(older, 'live run')} would stay on older versions."
    yield from (f"warning: {warning}" for warning in change.warnings)
