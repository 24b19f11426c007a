"""Random nested definitions. A new kind of step joins the simulation with a line in `_KINDS`."""

EVENTS = ("go", "stop")
KEYS = ("a", "b", "c", "d")


class Maker:
    def __init__(self, random, callees=()):
        self.random, self.callees = random, callees

    def workflow(self, name):
        document = {"workflow": name, "steps": self.steps(3)}
        for key in ("on_failure", "finally"):
            if self.chance(0.2):
                document[key] = self.steps(1)
        if self.chance(0.1):
            document["deadline"] = 30
        if self.chance(0.2):
            document["compensate_on_failure"] = False
        if self.chance(0.2):
            document["output"] = {"a": "{{ state.a }}"}
        return document

    def machine(self, name):
        self.states = ["s0", "s1", "s2", "done", "gone"]
        states = {state: self.state() for state in self.states[:3]}
        states |= {
            "done": {"terminal": "completed"},
            "gone": {"terminal": self.pick("failed", "cancelled")},
        }
        document = {
            "machine": name,
            "initial": "s0",
            "states": states,
            "limits": {"max_transitions": 40},
        }
        if self.chance(0.4):
            document["on"] = {"stop": self.transitions()}
        if self.chance(0.2):
            document["after"] = [{"delay": 50, **self.transition()}]
        return document

    def state(self):
        state = {"on": {event: self.transitions() for event in EVENTS if self.chance(0.7)}}
        if self.chance(0.6):
            state["action"] = self.pick("app:work", self.step(2), self.steps(2))
        for key in ("on_done", "on_error"):
            if self.chance(0.4):
                state[key] = self.transitions()
        if self.chance(0.3):
            state["after"] = [{"delay": self.pick(3, 20), **self.transition()}]
        if self.chance(0.2):
            state["defer"] = [self.pick(*EVENTS)]
        return state

    def transitions(self):
        return [self.transition() for _ in range(self.random.randint(1, 2))]

    def transition(self):
        options = {
            "to": (0.8, self.pick(*self.states)),
            "if": (0.2, self.pick("true", "false", "event_payload.n == 1")),
            "guard": (0.3, "app:guard"),
            "save_as": (0.3, self.pick(*KEYS)),
            "set": (0.3, {self.pick(*KEYS): self.value()}),
            "steps": (
                0.2,
                [self.pick(self.set, self.append, self.unset, self.start, self.send)(0)],
            ),
            "interrupt": (0.3, self.chance(0.7)),
        }
        return {key: value for key, (odds, value) in options.items() if self.chance(odds)}

    def steps(self, depth):
        return [self.step(depth) for _ in range(self.random.randint(1, 3))]

    def step(self, depth):
        kinds = {kind: weight for kind, (weight, nests) in _KINDS.items() if depth or not nests}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        step = kind(self, depth - 1)
        if self.chance(0.15):
            step["if"] = self.pick("true", "false", "state.a is defined")
        if self.chance(0.3):
            step["save_as"] = self.pick(*KEYS)
        if self.chance(0.15):
            step["catch"] = self.pick([], self.steps(0), [*self.steps(0), {"fail": "{{ error }}"}])
        if self.chance(0.1):
            step["compensate"] = self.steps(0)
        return step

    def call(self, depth):
        return {"call": "app:work", "max_attempts": self.pick(1, 2), "backoff": self.pick(0, 1)}

    def set(self, depth):
        return {"set": {self.pick(*KEYS): self.value()}}

    def append(self, depth):
        return {"append": {self.pick("log", "log", *KEYS): self.value()}}

    def unset(self, depth):
        return {"unset": [self.pick(*KEYS)]}

    def sequence(self, depth):
        return {"steps": self.steps(depth)}

    def switch(self, depth):
        return {"switch": self.steps(depth)}

    def parallel(self, depth):
        branches = [{**step, "name": f"b{n}"} for n, step in enumerate(self.steps(depth))]
        for number, branch in enumerate(branches[1:], 1):
            if self.chance(0.3):
                branch["depends_on"] = [f"b{self.random.randrange(number)}"]
        return {"parallel": branches, "need": self.pick("all", "all", "any", len(branches))}

    def for_each(self, depth):
        step = {"for_each": f"range({self.pick(0, 1, 3, 5)})", "steps": self.steps(depth)}
        step["need"] = self.pick("all", "all", "any", 2)
        return step | ({"concurrency": 2} if self.chance(0.4) else {})

    def repeat(self, depth):
        test = self.pick(
            {"until": "iteration >= 1"}, {"while": "iteration < 2"}, {"until": "false"}
        )
        return {"repeat": self.steps(depth), "max_iterations": 3, **test}

    def delay(self, depth):
        return {"delay": self.pick(0, 5)}

    def wait_for(self, depth):
        step = self.pick(
            {"wait_for": "go"}, {"wait_for": list(EVENTS), "need": self.pick("any", "all")}
        )
        step |= {"match": "event_payload.n == 1"} if self.chance(0.3) else {}
        return step | ({"timeout": 10} if self.chance(0.6) else {})

    def child(self, depth):
        return {"workflow": self.pick(*self.callees)} if self.callees else self.call(depth)

    def start(self, depth):
        return (
            {"start": self.pick(*self.callees), "save_as": "other"}
            if self.callees
            else self.set(depth)
        )

    def wait_for_runs(self, depth):
        return {"steps": [self.start(depth), {"wait_for_runs": "state.other", "timeout": 40}]}

    def send(self, depth):
        return {
            "send": self.pick(*EVENTS),
            "target": self.pick("{{ run.id }}", "{{ run.parent_id }}"),
        }

    def end(self, depth):
        return self.pick({"stop": True}, {"fail": "on purpose"})

    def value(self):
        return self.pick(
            1, "x" * 3000, "{{ state.a | default(0) }}", "{{ state | length }}", "{{ now }}"
        )

    def chance(self, odds):
        return self.random.random() < odds

    def pick(self, *choices):
        return self.random.choice(choices)


# Each kind's weight, and whether it holds other steps.
_KINDS = {
    Maker.call: (10, False),
    Maker.set: (3, False),
    Maker.append: (2, False),
    Maker.unset: (1, False),
    Maker.delay: (1, False),
    Maker.wait_for: (1.5, False),
    Maker.child: (1.5, False),
    Maker.start: (0.5, False),
    Maker.wait_for_runs: (0.5, False),
    Maker.send: (0.3, False),
    Maker.end: (0.4, False),
    Maker.sequence: (2, True),
    Maker.switch: (1, True),
    Maker.parallel: (5, True),
    Maker.for_each: (3, True),
    Maker.repeat: (1.5, True),
}
