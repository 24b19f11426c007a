"""All runs, the clock, and how runs come to be."""

import json

from jsonschema import Draft202012Validator

from tests.model.reference.errors import StepError, require
from tests.model.reference.expressions import render, timestamp
from tests.model.reference.machines import Machine
from tests.model.reference.runs import Run


class World:
    def __init__(self, definitions, handlers, now, order):
        """`order` answers what the language leaves open, such as the id of a new run."""
        self.definitions, self.handlers, self.order = definitions, handlers, order
        self.now = self.applied_at = now
        self.runs, self.last_slots = {}, {}

    def admit(self, name, payload, key=None):
        """The first state and the idempotency key of a run."""
        definition = self.definitions[name]
        schema = definition.get("input", {})
        properties = schema.get("properties", {})
        defaults = {key: each["default"] for key, each in properties.items() if "default" in each}
        state = defaults | payload
        limit = definition.get("limits", {}).get("max_state_bytes")
        is_too_large = limit and len(json.dumps(state, separators=(",", ":"))) > limit
        if is_too_large or not Draft202012Validator(schema).is_valid(state):
            raise StepError("InvalidInput")
        return state, key or render(definition.get("idempotency_key"), {"state": state})

    def fits(self, run, event):
        schema = run.definition.get("events", {}).get(event.name, {})
        return Draft202012Validator(schema).is_valid(event.payload)

    def create(self, id, name, state, key, parent_id=None, slot=None):
        if key and (first := self.find(f"{name}:{key}")):
            return first
        require(id not in self.runs, f"a new run of {name} has the id of another")
        kind = Machine if "machine" in self.definitions[name] else Run
        self.runs[id] = kind(self, id, name, state, key, parent_id, slot)
        return self.runs[id]

    def find(self, target):
        named = (run for run in self.runs.values() if target in (run.id, f"{run.name}:{run.key}"))
        return next(named, None)

    def due_slots(self, name):
        """The model reads only cron lines that list minutes of the hour in which it began."""
        schedule = self.definitions[name].get("schedule")
        minutes = schedule["cron"].split()[0].split(",") if schedule else []
        slots = (self.applied_at + 60 * int(minute) for minute in minutes)
        due = [slot for slot in slots if self.last_slots.get(name, 0) < slot <= self.now]
        return due if due and schedule.get("catch_up") == "all" else due[-1:]

    def start_scheduled(self, id, name):
        require(self.due_slots(name), f"nothing has started this run of {name}")
        slot = self.last_slots[name] = self.due_slots(name)[0]
        state, key = self.admit(name, self.definitions[name]["schedule"]["payload"])
        return self.create(id, name, state, key and f"{key}@{timestamp(slot)}", slot=slot)
