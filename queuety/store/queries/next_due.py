"""What lies ahead, for a clock that jumps from one due time to the next."""

from typing import Any

from sqlalchemy import bindparam, exists, func, select

from queuety.store.statements import Query, fixed
from queuety.store.tables import starts, tasks


@Query
def after() -> Any:
    """Whether any task is more than a timer; the next due time; a rate limit's next opening."""

    def first_after_now(time: Any) -> Any:
        return select(func.min(time)).where(time > bindparam("now")).scalar_subquery()

    has_work = exists().where(tasks.c.status != fixed("timer"))
    return select(has_work, first_after_now(tasks.c.due), first_after_now(starts.c.expires_at))
