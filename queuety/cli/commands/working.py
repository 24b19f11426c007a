"""`work` and `serve`: the commands that stay up."""

import click

from queuety.cli.options import Verb, client
from queuety.errors import QueuetyError
from queuety.times import format_duration
from queuety.worker.settings import Settings


@click.command(cls=Verb, context_settings={"show_default": True})
@click.option("--queue", "queues", multiple=True, metavar="A,B", help="[default: all queues]")
@click.option("--concurrency", default=Settings.concurrency, help="Handlers at once, a process.")
@click.option("--processes", default=1, help="Worker processes to keep up.")
@click.option(
    "--lease",
    default=format_duration(Settings.lease),
    metavar="DURATION",
    help="How long after this worker dies its tasks go to others.",
)
@click.option(
    "--grace",
    default=format_duration(Settings.grace),
    metavar="DURATION",
    help="How long running handlers get to finish after a signal.",
)
@click.option("--drain", is_flag=True, help="Exit once no task is running, due or to be retried.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text")
@click.option("--json", "as_json", is_flag=True, help="The same as --log-format json.")
def work(
    queues: tuple[str, ...],
    concurrency: int,
    processes: int,
    lease: str,
    grace: str,
    drain: bool,
    log_format: str,
    as_json: bool,
) -> None:
    """Be a worker: run handlers, and fire timers and schedules.

    Ctrl-C or SIGTERM stops it after the grace period, and a second one stops it at once.
    """
    client().supervise(
        processes=processes,
        queue=",".join(queues),
        concurrency=concurrency,
        lease=lease,
        grace=grace,
        drain=drain,
        log_format="json" if as_json else log_format,
    )


@click.command(cls=Verb, context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000)
@click.option("--token", envvar="QUEUETY_TOKEN", show_envvar=True, help="What clients must show.")
@click.option(
    "--allowed-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    envvar="QUEUETY_ALLOWED_HOSTS",
    show_envvar=True,
    help="Another name that browsers reach it by. May be repeated.",
)
def serve(host: str, port: int, token: str | None, allowed_hosts: tuple[str, ...]) -> None:
    """Serve the web pages, the HTTP API under /api, and /metrics."""
    if token == "":
        raise click.BadParameter("it is empty.", param_hint="--token")
    try:
        from queuety.web import serve
    except ModuleNotFoundError as error:
        raise QueuetyError(
            f"{error}. `serve` needs the web extra: pip install 'queuety[web]'"
        ) from None
    names = " ".join(allowed_hosts).replace(",", " ").split()
    serve(client(), host=host, port=port, token=token, allowed_hosts=names)
