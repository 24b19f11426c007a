"""Reads a run's past from its timeline, for `state-at`, `trace`, the command line and the pages.

`fold.Fold` is the one place that interprets entries, and it evaluates no expression. It keeps only
the ids of entries. Inputs, outputs and states stay in the database until `timeline.Timeline` is
asked for them, so memory doesn't grow with the size of a run's values.
"""
