"""Runs tasks: `loop` commits, `slots` call the handlers, and `supervisor` keeps processes up."""
