"""The few words that a diagram has for a step or an expression."""

from queuety.definitions import steps
from queuety.definitions.expressions import Expression


def written(expression: Expression) -> str:
    """An expression as its author wrote it, without the braces around the whole."""
    text = str(expression.source).strip()
    if text.startswith("{{") and text.endswith("}}") and text.count("{{") == 1:
        return text[2:-2].strip()
    return text


def summary(step: steps.Step) -> str:
    match step:
        case steps.Call():
            return step.handler
        case steps.Set() if isinstance(step.values.source, dict):
            return f"set {', '.join(step.values.source)}"
        case steps.Append():
            return f"append to {', '.join(step.values.source)}"
        case steps.Unset():
            return f"unset {', '.join(step.keys)}"
        case steps.ForEach():
            return f"for each {step.item_name} in {written(step.items)}"
        case steps.Repeat(until=Expression() as until):
            return f"repeat until {written(until)}"
        case steps.Repeat(while_=Expression() as while_):
            return f"repeat while {written(while_)}"
        case steps.Delay():
            return f"delay {written(step.until)}"
        case steps.WaitFor():
            return f"wait for {', '.join(step.events)}"
        case steps.WaitForRuns():
            return f"wait for {written(step.runs)}"
        case steps.Child():
            return f"workflow {step.workflow}"
        case steps.Start():
            return f"start {step.definition}"
        case steps.Send():
            return f"send {written(step.event)} to {written(step.target)}"
    return step.kind


def outline(step: steps.Step) -> str:
    """A list of steps in one line."""
    if isinstance(step, steps.Steps):
        return ", ".join(map(outline, step.steps))
    return summary(step)
