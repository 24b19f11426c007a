"""Seeded workflows, machines and payloads.

Every state has the same keys with the same types, so that most expressions succeed anywhere:
integers `a` and `b`, a word `w`, a list `xs`, a mapping `m`, and a `tag` that no other run has.
`t` comes and goes, `r1` and `r2` take any output, `bulk` is large, and `log` is a list that grows.
"""

import itertools
from dataclasses import dataclass, replace

from tests.model import handlers
from tests.model.handlers import WORDS, path_of
from tests.model.reference.syntax import listed, mappings_in

EVENTS = ["go", "ping", "done"]
THEMES = [
    *("large", "growth", "growth", "failures", "children", "children"),
    *("events", "limits", "machines", "machines"),
]
DURATIONS = [2, "5s", "20s", "1m", "1m30s"]


@dataclass(frozen=True)
class Place:
    """Where a step stands, which decides what it may be and which names it can read."""

    depth: int = 0
    integers: tuple = ("state.a", "state.b", "state.m.items", "(state.t | default(3))")
    has_error: bool = False
    is_cleanup: bool = False
    in_machine: bool = False

    def inside(self, *integers, **changes):
        return replace(self, depth=self.depth + 1, integers=self.integers + integers * 2, **changes)


def braces(expression):
    return "{{ " + expression + " }}"


class Generator:
    def __init__(self, random):
        self.random, self.numbers = random, itertools.count(1)
        self.theme = self.pick(*THEMES)
        self.is_large = self.theme == "large" or self.chance(0.1)
        self.grows = self.theme == "growth" or self.chance(0.25)
        self.definitions = {}

    def boost(self, *themes):
        """Each seed dwells on one theme, as rare features would otherwise never meet."""
        return 4 if self.theme in themes else 1

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def weighted(self, weights):
        return self.random.choices(list(weights), weights.values())[0]

    def some(self, make, least, most):
        return [make() for _ in range(self.random.randint(least, most))]

    def maybe(self, probability, key, make):
        return {key: make()} if self.chance(probability) else {}

    # Data

    def payload(self):
        number = lambda: self.random.randrange(100)  # noqa: E731
        payload = {
            "tag": f"run{next(self.numbers)}",
            "a": number(),
            "b": number(),
            "w": self.pick(*WORDS),
            "xs": self.some(number, 1, 3),
            "m": {"items": number(), "text": "{{ state.a }}"},
        }
        return (
            payload
            | self.maybe(0.6, "t", number)
            | self.maybe(self.is_large, "bulk", self.bulk)
            | self.maybe(0.6 * self.grows, "log", lambda: self.some(self.log_item, 0, 5))
        )

    def log_item(self):
        """A few of these take a list past 1 KB or 4 KB. Some look like a store's own references."""
        number = next(self.numbers)
        text = f"{number}." * self.pick(1, 100, 200, 700)
        return self.pick(text, {"text": text}, [number, text], number, self.lookalike())

    def lookalike(self):
        key = self.pick("$stored", "$stored", "$ref")
        target = self.pick("ab" * 16, "ab" * 16, 1, [1, "log"], {key: "ab" * 16})
        return {key: target} | self.maybe(0.5, "size", lambda: 3000)

    def bulk(self):
        numbers = self.some(lambda: self.random.randrange(10**6), 100, 400)
        text = "".join(map(str, numbers))
        return self.pick(
            numbers, text * 3, text * 50, [{"n": n, "pad": text[:40]} for n in numbers]
        )

    def event_payload(self):
        a = self.maybe(0.9, "a", lambda: self.random.randrange(100))
        note = {"note": f"note{next(self.numbers)}"}
        return a | note | self.maybe(0.5 * self.grows, "extra", self.log_item)

    # Expressions

    def integer(self, place):
        x, y = self.pick(*place.integers), self.pick(*place.integers)
        if self.chance(0.04 if place.in_machine else 0.025):
            return self.pick("state.t", "state.m.absent", f"7 // ({x} % 2)")
        return self.pick(x, f"({x} + {y}) % 50", f"{x} * 3 % 41", f"(state.xs | sum) + {x}")

    def condition(self, place):
        if place.has_error and self.chance(0.4):
            return "error.type != 'PermanentError'"
        condition = self.pick(
            f"({self.integer(place)}) % 3 != 0",
            f"({self.integer(place)}) % 2 == 0",
            f"state.w in ['ash', 'elm', 'oak'] or ({self.integer(place)}) > 40",
            "state.t is defined",
        )
        return self.pick(condition, braces(condition))

    def value(self, place):
        if place.has_error and self.chance(0.4):
            return "{{ error.type }} at {{ error.step }}"
        return self.pick(
            braces(self.integer(place)),
            "{{ state.w }}-" + braces(self.integer(place)),
            [braces(self.integer(place)), {"w": "{{ state.w | upper }}"}, 7],
            "{{ state.xs | map('string') }}",
            "{% for x in state.xs %}{{ x }},{% endfor %}",
            "{{ state.xs | tojson | fromjson }}",
            "{{ state.r1 | default(null) }}",
            "{{ run.name }} {{ run.status }}",
            *["{{ state.log | default([]) }}", self.lookalike()] * self.grows,
        )

    def writes(self, place):
        options = {
            "a": braces(self.integer(place)),
            "b": braces(self.integer(place)),
            "t": braces(self.integer(place)),
            "xs": braces(f"(state.xs + [{self.integer(place)}])[-3:]"),
            "r2": self.value(place),
        }
        if self.is_large:
            options["copy"] = "{{ state.bulk | default(0) }}"
        if self.grows and self.chance(0.5):
            item = f"({self.integer(place)}) ~ state.w * {self.pick(1, 100, 500)}"
            longer = braces(f"(state.log | default([])) + [{item}]")
            return {self.pick("log", "log", "log", "r2"): longer}
        return dict(self.random.sample(list(options.items()), self.pick(1, 2)))

    def when(self, place):
        templates = braces(f"1 + ({self.integer(place)}) % 30"), "{{ now | plus('10s') }}"
        return self.pick(*DURATIONS, *templates)

    def child_payload(self, place):
        if self.chance(0.2):
            return "{{ state }}"
        tag = "{{ state.tag }}." + str(next(self.numbers))
        return self.payload() | {"tag": tag, "a": braces(self.integer(place))}

    def event_template(self, place):
        return {"a": braces(self.integer(place)), "note": "{{ state.tag }}"}

    # Steps

    def steps(self, place, least=1, most=2):
        return self.some(lambda: self.step(place), least, most)

    def step(self, place):
        weights = {self.call: 10, self.set: 3, self.unset: 0.7, self.delay: 1}
        weights[self.append] = 2 * self.boost("growth") if self.grows else 0.5
        weights[self.fail] = 0.5 * self.boost("failures")
        if not place.is_cleanup:
            weights |= {
                self.stop: 0.4,
                self.wait_for: 1.5 * self.boost("events") * (not place.in_machine),
            }
        if place.depth < 3:
            blocks = {
                self.block: 1.5,
                self.switch: 1,
                self.parallel: 3,
                self.for_each: 2,
                self.repeat: 1,
            }
            weights |= {kind: weight * 1.5 / (1 + place.depth) for kind, weight in blocks.items()}
        if place.depth < 2 and not place.is_cleanup:
            weights[self.caught_group] = 0.25 * self.boost("failures") ** 2
        if self.definitions and place.depth < 3:
            weights |= {self.workflow: 1.5, self.other_runs: 1.5 * self.boost("events", "limits")}
            weights[self.child_in_a_race] = 0.4 * self.boost("children") ** 3 / (1 + place.depth)
        return self.decorated(self.weighted(weights)(place), place)

    def decorated(self, step, place):
        can_fail = place.depth < 3
        undo = place.inside(is_cleanup=True)
        return (
            self.maybe(0.9, "name", lambda: f"s{next(self.numbers)}")
            | self.maybe(0.12, "if", lambda: self.condition(place))
            | self.maybe(0.25, "save_as", lambda: self.pick("r1", "r2"))
            | step
            | self.maybe(
                0.12 * self.boost("failures") * can_fail, "catch", lambda: self.catch(place)
            )
            | self.maybe(
                self.compensates * (not place.is_cleanup),
                "compensate",
                lambda: self.steps(undo.inside()),
            )
        )

    def catch(self, place):
        inner = place.inside(has_error=True)
        rethrow = self.maybe(0.5, "if", lambda: self.condition(inner)) | {"fail": "{{ error }}"}
        return self.steps(inner, 0, 2) + [rethrow] * self.chance(0.4)

    def call(self, place):
        handler = self.weighted(
            {
                handlers.by_name: 4,
                handlers.whole_state: 4,
                handlers.in_scope: 3 + 2 * place.depth,
                handlers.any_keys: 3,
                handlers.scalar: 2,
                handlers.needs_t: 0.5,
                handlers.configured: 1,
                handlers.fragile: 0.3 * self.boost("failures") ** 2,
                handlers.rewrite_bulk: 4 * self.is_large,
                handlers.extend_log: 3 * self.boost("growth") * self.grows,
            }
        )
        step = {"call": path_of(handler)}
        if handler is handlers.any_keys:
            step["with"] = {"x": self.value(place), "y": self.value(place)}
        elif handler in (handlers.by_name, handlers.scalar) and self.chance(0.5):
            step["with"] = {"surplus" if self.chance(0.1) else "a": braces(self.integer(place))}
        return step | self.policy()

    def policy(self):
        return (
            self.maybe(
                0.22 * self.boost("failures"), "max_attempts", lambda: self.pick(1, 1, 1, 2, 4)
            )
            | self.maybe(0.2, "backoff", lambda: self.some(lambda: self.pick(1, "3s", "8s"), 1, 2))
            | self.maybe(0.3, "priority", lambda: self.pick("low", "high", "urgent"))
            | self.maybe(0.1, "cost_units", lambda: 3)
        )

    def set(self, place):
        return {"set": self.writes(place)}

    def append(self, place):
        """`r1` may hold a list, something else or nothing."""
        item = self.log_item() if self.grows and self.chance(0.7) else self.value(place)
        return {
            "append": {"log": item}
            | self.maybe(0.3, "xs", lambda: braces(self.integer(place)))
            | self.maybe(0.15, "r1", lambda: self.value(place))
        }

    def unset(self, place):
        return {"unset": self.random.sample(["t", "r1", "r2", "bulk", "log"], 2)}

    def delay(self, place):
        return {"delay": self.when(place)}

    def fail(self, place):
        message = "gave up at " + braces(self.integer(place))
        error = self.pick(message, {"type": "Custom", "message": message})
        by_the_clock = "(now[17:19] | int) % 2 == 0"  # so that a retry may get past it
        return {"if": self.pick(self.condition(place), by_the_clock), "fail": error}

    def stop(self, place):
        return {"if": self.condition(place), "stop": True}

    def block(self, place):
        return {"steps": self.steps(place.inside(), 1, 3)}

    def switch(self, place):
        cases = self.steps(place.inside(), 2, 3)
        return {
            "switch": [
                case
                | self.maybe(
                    1 if case is not cases[-1] else 0.7, "if", lambda: self.condition(place)
                )
                for case in cases
            ]
        }

    def need(self, count):
        return self.maybe(0.4, "need", lambda: self.pick("any", "any", "all", 2, 2))

    def parallel(self, place):
        branches = self.steps(place.inside(), 2, 4)
        for index, branch in enumerate(branches):
            earlier = [each["name"] for each in branches[:index] if "name" in each]
            if earlier and self.chance(0.3):
                branch["depends_on"] = self.random.sample(
                    earlier, min(len(earlier), self.pick(1, 2))
                )
        for branch in branches * self.chance(0.15):
            branch["if"] = self.condition(place)
        self.random.shuffle(branches)
        return {"parallel": branches} | self.need(len(branches))

    def for_each(self, place):
        if self.is_large and place.depth == 0 and self.chance(0.4):
            return self.long_for_each(place)
        name = self.pick("item", "item", "entry")
        items = self.pick("state.xs", "{{ state.xs + [5] }}", [4, braces(self.integer(place)), 9])
        steps = self.steps(place.inside(name, "index"))
        steps[0]["name"] = f"s{next(self.numbers)}"  # tells the items' starts from any other
        return (
            {"for_each": items, "steps": steps, "save_as": "r1"}
            | ({"as": name} if name != "item" else {})
            | self.maybe(0.4, "concurrency", lambda: self.pick(1, 2))
            | self.need(3)
        )

    def long_for_each(self, place):
        call = {"if": "index % 40 == 7", "call": path_of(handlers.steady)}
        steps = [{"set": {"t": "{{ item * state.a }}"}}, call]
        items = f"range(state.b, state.b + {self.pick(70, 130, 300)})"
        return {"for_each": items, "steps": steps, "save_as": "r2"} | self.maybe(
            0.5, "concurrency", lambda: 2
        )

    def repeat(self, place):
        inner = place.inside("iteration")
        end = self.pick(
            {"until": f"iteration >= 2 or ({self.integer(inner)}) % 2 == 0"},
            {"while": f"iteration < ({self.integer(place)}) % 4"},
        )
        return (
            {"repeat": self.steps(inner)}
            | end
            | self.maybe(0.4 * self.boost("limits"), "max_iterations", lambda: self.pick(1, 2))
        )

    def wait_for(self, place):
        several = {"wait_for": self.random.sample(EVENTS, 2), "need": self.pick("any", "all")}
        match = f"(event_payload.a + {self.pick(*place.integers)}) % 3 != 0"
        return (
            self.pick(several, {"wait_for": self.pick(*EVENTS)}, {"wait_for": self.pick(*EVENTS)})
            | self.maybe(0.4, "match", lambda: match)
            | self.maybe(0.3, "timeout", lambda: self.when(place))
        )

    def workflow(self, place):
        return {"workflow": self.pick(*self.workflows), "with": self.child_payload(place)}

    def child_in_a_race(self, place):
        """Its sibling wins or fails while the child is still at work."""
        inner = place.inside()
        failure = {"call": path_of(handlers.fragile), "max_attempts": 1}
        rival = self.pick(
            failure, failure, self.call(inner), {"steps": [self.delay(inner), failure]}
        )
        branches = [self.decorated(each, inner) for each in (self.workflow(inner), rival)]
        return {"parallel": branches} | self.maybe(0.4, "need", lambda: "any")

    def caught_group(self, place):
        """A retry goes back into it, past its catch, to the calls that the catch cancelled."""
        fragile = {"call": path_of(handlers.fragile), "backoff": ["1m"]}
        failure = fragile | {"max_attempts": 1}
        branches = [
            self.decorated(each, place.inside()) for each in (fragile, failure, self.call(place))
        ]
        last = self.pick(self.stop(place), self.fail(place), self.set(place))
        return {
            "parallel": [*branches, {"steps": [self.set(place), last]}],
            "catch": [{"fail": "{{ error }}"}],
        }

    def start(self, name, place, save_as):
        step = {"start": name, "with": self.child_payload(place), "save_as": save_as}
        return step | self.maybe(0.3, "key", lambda: "{{ run.id }}")

    def other_runs(self, place):
        """Start runs, and then send them events or wait for them."""
        name = self.pick(*self.definitions)
        events = self.events_of(name)
        first = self.start(name, place, "first")
        target = name + ":{{ run.id }}" if "key" in first else "{{ state.first }}"
        if self.chance(0.45):
            given = {
                "name": name,
                "given": self.child_payload(place),
                "signal": self.pick(*events or [None]),
            }
            first, target = (
                {"call": path_of(handlers.spawn), "with": given, "save_as": "first"},
                "{{ state.first }}",
            )
        steps = [first]
        steps += [self.delay(place)] * self.chance(0.2)
        for event in (
            self.random.sample(events, self.random.randint(0, len(events)))
            + EVENTS[: self.chance(0.05)]
        ):
            steps.append({"send": event, "target": target, "with": self.event_template(place)})
        wait = self.maybe(0.3, "timeout", lambda: self.when(place)) | {"save_as": "r1"}
        if self.chance(0.3):
            steps.append(wait | {"wait_for_runs": "state.first"})
        elif self.chance(0.4):
            steps.append(
                self.start(self.pick(*self.workflows), place, "second") | {"key": "{{ run.id }}-2"}
            )
            steps.append(wait | {"wait_for_runs": "[state.first, state.second]"} | self.need(2))
        return {"steps": steps}

    # Definitions

    @property
    def workflows(self):
        return [name for name, each in self.definitions.items() if "workflow" in each]

    def events_of(self, name):
        places = mappings_in(self.definitions[name])
        taken = {
            event
            for each in places
            for event in [*each.get("on", []), *listed(each.get("wait_for"))]
        }
        return [event for event in EVENTS if event in taken]

    def common_keys(self, place):
        self.compensates = self.pick(0, 0.15, 0.4)
        properties = {"a": {"type": "integer"}, "t": {"type": "integer", "default": 11}}
        limits = {
            "max_transitions": self.random.randint(3, 15),
            "max_for_each_items": 2,
            "max_cost_units": self.random.randint(2, 8),
            "max_started_workflows": 1,
            "max_state_bytes": 150_000 if self.is_large else 5000 if self.grows else 220,
        }
        if self.compensates:  # the language doesn't say what is compensated if a result won't fit
            del limits["max_state_bytes"]
        output = {"b": braces(self.integer(place)), "r2": self.value(place)}
        return (
            {
                "defaults": {"backoff": [1, "4s"]}
                | self.maybe(0.3, "max_attempts", lambda: self.pick(1, 2))
            }
            | self.maybe(0.3, "version", lambda: "1.10")
            | self.maybe(0.3, "input", lambda: {"type": "object", "properties": properties})
            | self.maybe(0.15, "events", lambda: {"go": {"type": "object", "required": ["a"]}})
            | self.maybe(0.4, "output", lambda: output)
            | self.maybe(
                0.06 * self.boost("limits") ** 2,
                "limits",
                lambda: dict([self.pick(*limits.items())]),
            )
        )

    def define_workflow(self, name, place, most_steps):
        cleanup = place.inside(is_cleanup=True).inside()
        self.definitions[name] = (
            {"workflow": name}
            | self.common_keys(place)
            | {"steps": self.steps(place, 1, most_steps)}
            | self.maybe(0.25, "on_failure", lambda: self.steps(replace(cleanup, has_error=True)))
            | self.maybe(0.25, "finally", lambda: self.steps(cleanup))
            | self.maybe(0.08 * self.boost("events"), "deadline", lambda: self.pick("15s", "2m"))
            | self.maybe(self.compensates, "compensate_on_failure", lambda: False)
        )

    def define_machine(self, name):
        place = Place(depth=1, in_machine=True)
        names = ["one", "two", "three"][: self.pick(2, 3)]
        endings = {"won": "completed", "lost": self.pick("failed", "cancelled")}
        keys = self.common_keys(place) | self.maybe(0.1, "limits", lambda: {"max_transitions": 2})
        targets = [*names, *names, *endings]
        states = {
            each: self.state(place, targets, [*names[i + 1 :], *endings])
            for i, each in enumerate(names)
        }
        self.definitions[name] = (
            {"machine": name}
            | keys
            | {"states": states | {each: {"terminal": ending} for each, ending in endings.items()}}
            | self.maybe(0.2, "initial", lambda: names[1])
            | self.maybe(
                0.5, "on", lambda: {self.pick(*EVENTS): self.on_event(place, [*targets, *endings])}
            )
            | self.maybe(0.2, "after", lambda: [self.timer(place, targets)])
        )

    def state(self, place, targets, later):
        """What needs no input leads only to `later` states, so that a machine always comes to rest."""
        events = self.random.sample(EVENTS, self.pick(1, 2, 2, 3))
        state = {"on": {event: self.on_event(place, targets) for event in events}}
        if self.chance(0.65):
            state["action"] = self.action(place, state, later)
            error = place.inside(has_error=True)
            state |= self.maybe(0.5, "on_error", lambda: self.transitions(error, later))
            broken = {"to": later[0], "set": {"t": "{{ 7 // (state.a % 2) }}"}}
            state |= self.maybe(0.15, "on_error", lambda: broken)
        others = [event for event in EVENTS if event not in events]
        return (
            state
            | self.maybe(0.25, "on_done", lambda: self.transitions(place, later))
            | self.maybe(0.35, "after", lambda: self.some(lambda: self.timer(place, targets), 1, 2))
            | self.maybe(0.5 * bool(others), "defer", lambda: others[:1])
        )

    def action(self, place, state, later):
        place = replace(place, integers=(*place.integers, "(event_payload.a | default(1))"))
        if self.chance(0.6):
            return self.pick(path_of(handlers.in_scope), self.step(place), self.steps(place, 1, 3))
        state["on"]["next"] = self.transitions(place, later)
        given = {"options": ["next"] * 5 + ["nowhere"]}
        if self.chance(0.5):
            return {"call": path_of(handlers.name_event), "with": given}
        return [*self.steps(place, 0, 1), {"call": path_of(handlers.fire_event), "with": given}]

    def on_event(self, place, targets):
        place = replace(place, integers=(*place.integers, "event_payload.a"))
        extra = self.maybe(0.45, "interrupt", lambda: self.chance(0.9)) | self.maybe(
            0.3, "save_as", lambda: "r1"
        )
        found = self.transitions(place, targets, extra)
        if isinstance(found, list):  # the language doesn't say when a mixed list interrupts
            return [{"interrupt": False} | each for each in found]
        return found

    def transitions(self, place, targets, extra=()):
        if self.chance(0.15):
            return self.pick(*targets)
        found = self.some(lambda: self.transition(place, targets) | dict(extra), 1, 2)
        return found if len(found) > 1 else found[0]

    def timer(self, place, targets):
        interrupt = self.maybe(0.25, "interrupt", lambda: False)
        return {"delay": self.when(place)} | self.transition(place, targets) | interrupt

    def transition(self, place, targets):
        to = self.maybe(0.8, "to", lambda: self.pick(*targets))
        return (
            to
            | self.maybe(0.25, "if", lambda: self.condition(place))
            | (self.guard(place) if self.chance(0.45) else {})
            | self.maybe(0.4 if to else 1, "set", lambda: self.writes(place))
            | self.maybe(0.2, "steps", lambda: self.transition_steps(place))
        )

    def guard(self, place):
        guard = self.pick(*handlers.GUARDS)
        given = {"x": self.value(place), "tag": "{{ state.tag }}"}
        return {"guard": path_of(guard)} | (
            {"with": given} if guard is handlers.guard_by_with else {}
        )

    def transition_steps(self, place):
        name = self.pick(*self.definitions)
        sends = [
            {"send": event, "target": "{{ state.first }}", "with": self.event_template(place)}
            for event in self.events_of(name)[:1]
        ]
        start = [self.start(name, place, "first"), *sends]
        return [*self.pick(start, [self.unset(place)], [self.append(place)]), self.set(place)]

    def project(self):
        """Each definition may start those before it. The last, `main`, is the one to dispatch."""
        self.define_workflow("child", Place(depth=1), 2)
        if self.theme == "children":  # so that it is still at work when its parent ends
            self.definitions["child"]["steps"].insert(self.pick(0, 1), self.delay(Place()))
        if self.chance(0.3):
            self.define_workflow("middle", Place(depth=1), 2)
        if self.chance(0.2):
            self.define_machine("helper")
        if self.theme == "machines" or self.chance(0.15):
            self.define_machine("main")
        else:
            self.define_workflow("main", Place(), 4)
            if self.theme == "large":  # a plain fan-out, which an engine may start by a shortcut
                calls = [
                    {"call": path_of(each)} for each in (handlers.by_name, handlers.whole_state)
                ]
                self.definitions["main"]["steps"].insert(0, {"parallel": calls})
            self.definitions["main"] |= self.maybe(0.15, "schedule", self.schedule)
        self.definitions["main"] |= self.maybe(0.2, "idempotency_key", lambda: "k-{{ state.tag }}")
        return self.definitions

    def schedule(self):
        catch_up = self.maybe(0.5, "catch_up", lambda: "all")
        return {"cron": "1,2 0 1 1 *", "overlap": "allow", "payload": self.payload()} | catch_up
