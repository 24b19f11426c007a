"""The interpreter. It is pure: no SQL, clock, randomness, threads, limits or leases.

Start with `position`, the data model, and `drive`, the one way in.
"""
