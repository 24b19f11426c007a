"""Checks that don't depend on what the state holds."""
