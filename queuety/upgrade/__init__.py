"""Converts the JSON that format 0001 stored. The store's own migration changes only the tables."""

from queuety.store.transaction import Transaction


def migrate_data(transaction: Transaction) -> None:
    """What a `Database` calls during an upgrade. Only then is the rest of this package loaded."""
    from queuety.upgrade.all_runs import convert_all
    from queuety.upgrade.one_run import convert

    convert_all(transaction, convert)
