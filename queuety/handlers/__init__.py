"""Users' code: importing it, filling its parameters and calling it."""
