"""Reading the mappings of a definition."""

KINDS = [
    *("call", "set", "append", "unset", "for_each", "steps", "switch", "parallel", "repeat"),
    *("delay", "wait_for", "workflow", "start", "wait_for_runs", "send", "stop", "fail"),
]


def kind_of(step):
    return next(kind for kind in KINDS if kind in step)


def name_of(step):
    return step.get("name") or step.get("call", kind_of(step)).rpartition(":")[2]


def needed(step, count):
    need = step.get("need", "all")
    return count and {"all": count, "any": 1}.get(need, need)


def listed(value):
    return value if isinstance(value, list) else [value]


def writes_of(step, output):
    if "save_as" in step:
        return {step["save_as"]: output}
    return output if isinstance(output, dict) else {}


def mappings_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else []:
        yield from mappings_in(each)
