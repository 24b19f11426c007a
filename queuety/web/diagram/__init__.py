"""Diagrams for the pages: a graph is laid out, drawn, and marked with a run's path."""
