"""Runners for other engines, each tuned to its best, for an environment of their own.

Each takes `--db URL --workload NAME --n N` and a new, empty database, checks that all work
completed, and prints one JSON line.
"""
