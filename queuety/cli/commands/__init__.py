"""The verbs, a module for each family. Each parses, calls `Queuety` and prints."""
