"""Between the engine and the store. `turn.Turn` is the only path that changes a run."""
