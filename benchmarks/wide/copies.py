"""SQL that fills a database with copies of one run, far quicker than running them."""

_IDS = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count),
    copies(copy) AS (SELECT :prefix || substr(CAST(1000000000000 + n AS TEXT), 2) FROM numbers)
"""
_RUN = """
    INSERT INTO queuety_runs (id, name, revision, status, {seq}, {position}, finished_at)
    SELECT copy, name, revision, status, {seq}, replace({position}, id, copy), finished_at
    FROM copies CROSS JOIN (SELECT * FROM queuety_runs WHERE id = :id LIMIT 1) AS original
"""
_TIMELINE = """
    INSERT INTO queuety_timeline (run_id, {last}, entries)
    SELECT copy, {last}, replace(entries, run_id, copy)
    FROM copies CROSS JOIN (SELECT * FROM queuety_timeline WHERE run_id = :id LIMIT 99) AS original
"""


def copying_statements(
    seq: str = "last_entry", position: str = "position_json", last: str = "last_entry"
) -> list[str]:
    """They make `count` copies of the run `id`, whose ids begin with `prefix`.

    The arguments are the names of columns that differ between formats.
    """
    return [_IDS + each.format(seq=seq, position=position, last=last) for each in (_RUN, _TIMELINE)]
