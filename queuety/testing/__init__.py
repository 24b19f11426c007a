"""Tests definitions with the real engine, no database to set up, and a virtual clock."""

from queuety.testing.expectations import Mismatch, ScenarioFailed
from queuety.testing.outcome import Outcome
from queuety.testing.runner import run_scenarios
from queuety.testing.scenario import Scenario

__all__ = ["Mismatch", "Outcome", "Scenario", "ScenarioFailed", "run_scenarios"]
