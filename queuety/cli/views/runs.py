"""Runs in a line or a table."""

from queuety.cli.layout import paint_status
from queuety.cli.text import escape
from queuety.client.results import RunSummary, Sent


def ending_line(run: RunSummary) -> str:
    return f"Run {run.id} {run.status}."


def sent_view(sent: Sent) -> list[str]:
    state = "" if sent.current_state is None else f"; the state is {escape(sent.current_state)}"
    return [f"{paint_status(sent.outcome)}{state}"]
