"""The public names as data: what each takes, and what each error derives from."""

import inspect

import oryxnb as ev

# Programs receive these and never build them, so their constructors are free to change.
RECEIVED = {"Alignment", "Annotator", "Best", "CallCheck", "JudgeProbe", "Plan", "SideBySide", "Verdict"}
RECEIVED |= {"Check", "CheckResult", "FixtureReport", "FixtureResult", "Severity"}
METHODS = {
    "Annotator": "label skip undo",
    "EvalResult": "from_reports load summary deltas corrected verdict best chart side_by_side annotate import_labels "
    "report to_csv save",
    "JudgeProbe": "to_dict",
    "Metric": "eligible unmeasured compute on",
    "PromptArm": "dir code_version",
    "SideBySide": "select save",
    "Sweep": "plan check run run_async probe_judge",
    "TaskEval": "case code_version scorer_version preflight",
    "Variant": "apply",
    "Verdict": "to_markdown to_dict gate assert_ok",
}


def find(name):
    found = ev
    for part in name.split("."):
        found = getattr(found, part)
    return found


def exported():
    return [*ev.__all__, *(f"checks.{name}" for name in ev.checks.__all__)]


def described(name):
    found = find(name)
    if inspect.isclass(found) and issubclass(found, Exception):
        return {"bases": [base.__name__ for base in found.__mro__[1:]]}
    if inspect.ismodule(found) or name.removeprefix("checks.") in RECEIVED:
        return {}
    every = inspect.signature(found).parameters.values()
    named = [each for each in every if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    plain = str | int | float | tuple | None
    return {
        "positional": [each.name for each in named if each.kind is each.POSITIONAL_OR_KEYWORD],
        "keywords": [each.name for each in named],
        "required": [each.name for each in named if each.default is each.empty],
        "variadic": [each.kind.name for each in every if each not in named],
        "defaults": {each.name: str(each.default) for each in named if isinstance(each.default, plain)},
    }
