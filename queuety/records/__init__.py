"""Everything that is stored of a run, as types. The names of their fields are the data format.

A run has a `position`, which says where it stands now, and a timeline of `entries`, which says how
it got there. Some entries are `inputs`: what happened to the run from outside. The rest are what
the engine made of those.

A field that is at its default is not stored, so the defaults are part of the format too.
"""
