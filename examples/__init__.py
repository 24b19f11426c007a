"""The handlers of `definitions/`. Each folder beside them is a project of its own."""
