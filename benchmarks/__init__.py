"""Measures queuety: against its peers, across its features, and under faults."""
