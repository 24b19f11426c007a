"""Follows the data: what the state may hold at each step, and what doesn't fit it.

A key counts as there if any path could have written it, and whatever is unknown fits anything.
So a finding means that no run can get it right.
"""
