"""The HTTP API: the client's verbs, as JSON."""
