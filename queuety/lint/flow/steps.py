"""Follows the state through steps."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from graphlib import CycleError

from queuety.definitions import steps
from queuety.definitions.steps import Location, Step
from queuety.lint import shapes
from queuety.lint.flow import groups
from queuety.lint.flow.appends import follow_append
from queuety.lint.flow.callees import check_send, check_start
from queuety.lint.flow.calls import check_call
from queuety.lint.flow.context import ERROR, Context
from queuety.lint.flow.effects import Effect, merging, one_of, saving
from queuety.lint.flow.templates import check, check_as, check_condition
from queuety.lint.shapes import INTEGER, LIST, NULL, TEXT, Shape, either, list_of

_MOMENT = either(TEXT, shapes.NUMBER)


class StepFlow:
    def __init__(
        self,
        output_of: Callable[[str], Shape],
        writers: groups.Writers,
    ) -> None:
        self.output_of = output_of  # gives a child workflow's output, by the workflow's name
        self.writers = writers
        # What each step writes itself, without the steps inside it.
        self.written: dict[Location, Shape] = {}
        self._effects_in_any_state: dict[Step, Effect] = {}

    def in_any_state(self, step: Step, context: Context) -> Effect:
        """A step's effect whatever the state holds, cached for loops and machines to reuse."""
        if step not in self._effects_in_any_state:
            self._effects_in_any_state[step] = self.follow(step, context.for_unknown_state())
        return self._effects_in_any_state[step]

    def follow(self, step: Step, context: Context) -> Effect:
        effect = self._after_condition(
            step, check_condition(step.condition, (*step.location, "if"), context)
        )
        return effect.maybe() if step.condition and step.condition.source is not True else effect

    def _after_condition(self, step: Step, context: Context) -> Effect:
        """The effect of a step whose `if` has held, with its `save_as` and `catch`."""
        context = replace(
            context, is_output_used=context.is_output_used or step.save_as is not None
        )
        own = self._own(step, context)
        effect = (
            self._with_save_as(step, own)
            if step.children()
            else self._with_output_stored(step, own)
        )
        if step.compensate:
            after = context.with_state(effect.on(context.state))
            self.follow(step.compensate, replace(after.in_any_pass(), is_output_used=False))
        if not step.catch:
            return effect
        so_far = own.maybe()
        caught = context.with_state(so_far.on(context.state)).with_names(error=ERROR)
        recovery = so_far.then(self.follow(step.catch, caught.in_any_pass()))
        recovery = self._with_save_as(step, recovery)
        return replace(one_of([effect, recovery]), ends=effect.ends and recovery.ends)

    def _with_save_as(self, step: Step, effect: Effect) -> Effect:
        """Stores the output of a block or a `catch`, whose inner steps have merged it already."""
        return self._with_output_stored(step, effect) if step.save_as else effect

    def _with_output_stored(self, step: Step, effect: Effect) -> Effect:
        output = effect.output
        keeping = saving(step.save_as, output) if step.save_as else merging(output)
        total = effect.then(keeping)
        self.written[step.location] = keeping.writes if step.children() else total.writes
        return total

    def _own(self, step: Step, context: Context) -> Effect:
        match step:
            case steps.Steps():
                return self._sequence(step.steps, context)
            case steps.Switch():
                return self._switch(step, context)
            case steps.Parallel():
                return self._parallel(step, context)
            case steps.ForEach():
                return self._for_each(step, context)
            case steps.Repeat():
                return self._repeat(step, context)
            case steps.Append():
                return follow_append(step, context)
            case steps.Unset():
                return Effect(drops=frozenset(step.keys))
        return Effect(
            output=self._leaf(step, context), ends=isinstance(step, steps.Stop | steps.Fail)
        )

    def _sequence(self, sequence: Sequence[Step], context: Context) -> Effect:
        total, state, reported = Effect(), context.state, False
        for step in sequence:
            if total.ends and context.findings and not reported:
                message = "This step never runs, as the one before it always stops or fails."
                context.findings.add("unreachable-step", step.location, message)
                reported = True
            is_output_used = context.is_output_used and step is sequence[-1]
            effect = self.follow(step, replace(context, state=state, is_output_used=is_output_used))
            if step.condition:
                effect = effect.with_output(either(effect.output, total.output))
            total, state = total.then(effect), effect.on(state)
        return total

    def _switch(self, step: steps.Switch, context: Context) -> Effect:
        effects = []
        for case in step.cases:
            context = check_condition(case.condition, (*case.location, "if"), context)
            effects.append(self._after_condition(case, context))
        has_default = any(case.condition is None for case in step.cases)
        return one_of(effects if has_default else [*effects, Effect()])

    def _parallel(self, step: steps.Parallel, context: Context) -> Effect:
        try:
            order = step.ancestors
        except CycleError:
            # Another rule reports the cycle, and without an order each branch may see any state.
            unknown = context.with_state(shapes.MAPPING)
            return _in_sequence(self.follow(branch, unknown) for branch in step.branches).maybe()
        effects: dict[int, Effect] = {}
        for index, awaited in order.items():
            before = _in_sequence(
                effects[it] for it in (effects if awaited else ()) if it in awaited
            )
            seen = context.with_state(before.on(context.state))
            effects[index] = self.follow(step.branches[index], seen)
        if context.findings:
            groups.check_branches(step, effects, context.findings)
        return replace(
            _in_sequence(effect.maybe() for effect in effects.values()),
            output=list_of(either(NULL, *(effect.output for effect in effects.values()))),
            ends=step.need == "all" and any(effect.ends for effect in effects.values()),
        )

    def _for_each(self, step: steps.ForEach, context: Context) -> Effect:
        items = check_as(LIST, step.items, (*step.location, "for_each"), context)
        inside = context.in_any_pass().with_names(**{step.item_name: items.item, "index": INTEGER})
        output = self.follow(step.body, replace(inside, is_output_used=True)).output
        if (findings := context.findings) and not groups.check_accumulation(
            step, self.writers, context, findings
        ):
            groups.check_output(step, output, context, findings)
        return Effect(output=list_of(output if step.need == "all" else either(output, NULL)))

    def _repeat(self, step: steps.Repeat, context: Context) -> Effect:
        context = context.with_names(iteration=INTEGER)
        any_pass = self.in_any_state(step.body, context)
        if context.findings:
            later_passes = shapes.overlay(
                context.later_passes, any_pass.writes.optional()
            ).optional()
            first = check_condition(
                step.while_, (*step.location, "while"), replace(context, later_passes=later_passes)
            )
            effect = self.follow(step.body, first)
            after = first.with_state(effect.on(first.state)).in_any_pass()
            check(step.until, (*step.location, "until"), after, is_condition=True)
        return any_pass.maybe().with_output(list_of(any_pass.output))

    def _leaf(self, step: Step, context: Context) -> Shape:
        """Checks a step that holds no others, and gives its output."""
        at, findings = (*step.location, step.kind), context.findings
        match step:
            case steps.Call():
                return check_call(step, context)
            case steps.Set():
                return check(step.values, at, context)
            case steps.WaitFor():
                return _wait_for(step, context)
            case steps.Child():
                if findings:
                    check_start(step, step.workflow, context, findings)
                return self.output_of(step.workflow)
            case steps.Start():
                if findings:
                    check_start(step, step.definition, context, findings)
                return replace(TEXT, run_of=step.definition)
            case steps.WaitForRuns():
                check_as(either(TEXT, list_of(TEXT)), step.runs, at, context)
                check_as(_MOMENT, step.timeout, (*step.location, "timeout"), context)
                return LIST
            case steps.Send() if findings:
                check_send(step, context, findings)
            case steps.Delay():
                check_as(_MOMENT, step.until, at, context)
            case steps.Fail():
                check(step.error, at, context)
        return NULL


def _in_sequence(effects: Iterable[Effect]) -> Effect:
    return reduce(Effect.then, effects, Effect())


def _wait_for(step: steps.WaitFor, context: Context) -> Shape:
    payloads = {event: context.payload_of(event) for event in step.events}
    payload = either(*payloads.values())
    matching = context.with_names(event=shapes.text(step.events), event_payload=payload)
    check(step.match, (*step.location, "match"), matching.in_any_pass(), is_condition=True)
    check_as(_MOMENT, step.timeout, (*step.location, "timeout"), context)
    return shapes.mapping(payloads, required=()) if step.listed else payload
