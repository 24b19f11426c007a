"""No statement on the path of a step may read a whole table that can be large."""

import re
from importlib import import_module
from pkgutil import iter_modules

from queuety.store import queries
from queuety.store.queries import forks, history, limits, notes, polling, purging, runs, tasks
from queuety.store.statements import Query

# These read what is bounded by the workers or the work in flight, or stop at a limit.
BOUNDED = (
    r"queuety_tasks_running|queuety_leases|queuety_outbox\b|queuety_outbox_pkey|queuety_definitions"
)
SCANS_ON_PURPOSE = {tasks.by_partition, polling.partitions_with_work, runs.live_family}
QUERIES = {
    f"{module.__name__.rpartition('.')[2]}.{name}": query
    for module in (forks, history, limits, notes, purging, runs, polling, tasks)
    for name, query in vars(module).items()
    if isinstance(query, Query) and query not in SCANS_ON_PURPOSE
}
FILTERS = ["name", "status", "name status", "parent_id", "kind"]
QUERIES |= {f"page by {by}": runs.page(frozenset(by.split())) for by in FILTERS}
QUERIES |= {f"purge {n}": query for n, query in enumerate(purging.drop_runs + purging.drop_history)}
EXPECTED_INDEX = {
    "tasks.claim": "queuety_tasks_ready",
    "polling.everything": "queuety_tasks_revoked",
    "limits.hold_back": "queuety_tasks_groups",
    "limits.make_ready": "queuety_tasks_groups",
    "limits.next_limited": "queuety_tasks_groups",
    "page by name": "queuety_runs_status",
    "page by name status": "queuety_runs_status",
    "page by kind": "queuety_runs_status",
    "page by parent_id": "queuety_runs_parent",
}


def sqlite_plan(transaction, sql):
    parameters = dict.fromkeys(re.findall(r":(\w+)", sql))
    rows = transaction.session.connection.execute(f"EXPLAIN QUERY PLAN {sql}", parameters)
    lines = [row[3] for row in rows]
    tables = r"(queuety_\w+|found|queued|chosen|parent|child|piece|later)"
    return "\n".join(lines), [line for line in lines if re.match(f"SCAN {tables}", line)]


def postgresql_plan(transaction, sql):
    names = list(dict.fromkeys(re.findall(r"%\((\w+)\)s", sql)))
    numbered = re.sub(r"%\((\w+)\)s", lambda match: f"${names.index(match[1]) + 1}", sql)
    connection = transaction.session.connection
    connection.execute(f"PREPARE probe AS {numbered}", prepare=False)
    arguments = f"({', '.join(['NULL'] * len(names))})" if names else ""
    ((plan,),) = connection.execute(
        f"EXPLAIN (FORMAT JSON) EXECUTE probe{arguments}", prepare=False
    )
    connection.execute("DEALLOCATE probe", prepare=False)

    def scans(node):
        if "Scan" in node["Node Type"] and "Relation Name" in node and "Index Cond" not in node:
            yield node.get("Index Name", node["Relation Name"])
        for child in node.get("Plans", ()):
            yield from scans(child)

    return str(plan), list(scans(plan[0]["Plan"]))


def test_every_query_declares_a_row_as_wide_as_its_columns():
    modules = [
        import_module(f"{queries.__name__}.{each.name}") for each in iter_modules(queries.__path__)
    ]
    widths = {
        name: (len(query.build().exported_columns), len(getattr(query.row, "_fields", ())))
        for module in modules
        for name, query in vars(module).items()
        if isinstance(query, Query)
    }
    assert widths["load"] == (len(runs.RunRow._fields),) * 2
    assert {name: pair for name, pair in widths.items() if pair[0] != pair[1]} == {}


def test_every_statement_goes_by_an_index(project):
    """PostgreSQL may hold statistics of tables that were nearly empty, as a queue's often are."""
    project.apply("{workflow: w, steps: [{call: app:f}]}", "def f(): pass")
    project.finish("w")
    database, faults = project.q.database, {}
    explain = postgresql_plan if database.dialect.has_row_locks else sqlite_plan
    if explain is postgresql_plan:
        database.peek(lambda tx: tx.session.connection.execute("VACUUM ANALYZE"))
    for name, query in QUERIES.items():
        sql = database.dialect.compile(query)[0]
        plan, scans = database.peek(lambda tx, sql=sql: explain(tx, sql))
        scans = [scan for scan in scans if not re.search(BOUNDED, scan)]
        if scans or EXPECTED_INDEX.get(name, "") not in plan:
            faults[name] = scans or re.findall(r"queuety_\w+_\w+", plan)
    assert faults == {}, "\n".join(map(str, faults.items()))
