"""`supervise`: keeping worker processes up."""

from queuety.errors import InvalidInput
from queuety.store.database import Database
from queuety.worker.logs import configure_log
from queuety.worker.process import Plan
from queuety.worker.settings import Settings
from queuety.worker.supervisor import Supervisor


def supervise(
    database: Database, app_dir: str, settings: Settings, processes: int, log_format: str
) -> None:
    if not 1 <= processes <= 256:
        raise InvalidInput("Processes must be from 1 to 256.")
    database.prepare(create=True)
    configure_log(log_format)
    plan = Plan(database.dialect.url, app_dir, settings, log_format)
    Supervisor(database, plan, processes).run()
