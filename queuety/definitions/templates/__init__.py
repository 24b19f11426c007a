"""Jinja2 parses templates and lends its filters and tests; the tree then becomes closures.

That is many times quicker than rendering, and a tighter sandbox: a dot only ever reads a key,
so no Python attribute is within a template's reach.
"""
