"""The interpreter. It is pure: no SQL, clock, randomness, threads, limits or leases.

Start with `records.position`, which is what it works on, and `drive`, the one way in.
"""
