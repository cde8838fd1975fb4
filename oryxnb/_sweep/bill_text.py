"""The words of a bill and of a check: for the terminal, the panel and static HTML alike."""

import json
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from oryxnb._core.steps import Edit
from oryxnb._core.typed_columns import plain
from oryxnb._engine.plan.bill import Bill, Line
from oryxnb._engine.run.checked_call import CheckedCall
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count, money, price, total
from oryxnb._ui.style import arm_colours
from oryxnb._values.drawing import Look, rendered_toggle, titled_html, value_html
from oryxnb._values.prompt_diff import edits_html
from oryxnb._values.steps_html import folded_steps_html

_SHOWN, _MOST_NAMED = 2_000, 8


@dataclass(frozen=True)
class _Entry:
    name: str
    stored: str
    new: str
    estimate: str
    why: str
    colour: str | None
    edits: tuple[Edit, ...]


def _entries(bill: Bill) -> list[_Entry]:
    colours = arm_colours([line.name for line in bill.arms])

    def entry(name: str, line: Line, colour: str | None = None) -> _Entry:
        cost = total(line.cost) if line.billed else "free"
        estimate = cost if line.new else "free" if line.to_check else "-"
        new = f"{'up to ' * line.up_to}{line.new:,}"
        to_check = f"{line.to_check:,} to check" * bool(line.to_check)
        why = "; ".join(filter(None, ["may call a model" * bool(line.unsure and line.new), line.why, to_check]))
        return _Entry(name, f"{line.stored:,}", new, estimate, why, colour, line.edits)

    return [
        *(entry(arm.name + " (baseline)" * (arm.name == bill.baseline), arm, colours[arm.name]) for arm in bill.arms),
        *(
            entry(f"{'judge' if line.billed and not line.unsure else 'scorer'}: {line.name}", line)
            for line in bill.evaluators
            if line.billed or line.why
        ),
    ]


def _small_print(bill: Bill) -> list[str]:
    due = [line for line in (*bill.arms, *bill.evaluators) if line.new and line.billed]
    sources: dict[str, list[str]] = {}
    for line in due:
        if line.source:
            sources.setdefault(line.source, []).append(line.name)
    one = len(sources) == 1 and all(line.source for line in due)
    told = [source if one else f"{source} ({', '.join(names)})" for source, names in sources.items()]
    lines = [f"Estimated from {'; '.join(told)}."] if told else []
    lines += not_read(bill)
    lines += bill.price_notes
    if due and bill.at_most:
        lines.append(
            "It may cost less: unchanged requests are replayed from the store. "
            "Check for changes, or verify(), finds the true price for free."
        )
    lines += may_call_a_model(bill)
    if due and bill.cost is None and not bill.price_notes:
        lines.append("A price is unknown until a checked call shows one, or cost_per_call= gives it.")
    if due and bill.max_cost is not None:
        lines.append(f"The run stops before it passes {money(bill.max_cost)}.")
    elif due:
        lines.append(
            f"The run pauses at {money(bill.limit)} and asks again. "
            "With confirm=False or --yes, only max_cost limits it."
        )
    if due and bill.may_stop_early:
        lines.append("The run stops early if the difference becomes clear.")
    if any(line.up_to for line in bill.arms):
        lines.append("The race stops calling an arm once it is shown to be worse than another.")
    if shared := sum(line.shared for line in bill.evaluators):
        lines.append(f"{count(shared, 'score')} will be copied from equal outputs, at no cost.")
    if bill.left_out:
        lines.append(f"Taken for API keys, so a change bills nothing: {', '.join(bill.left_out)}.")
    inside = bill.store.is_relative_to(bill.root)
    store = bill.store.relative_to(bill.root) if inside else bill.store
    return [*lines, f"Project root: {bill.root}. Store: {store}."]


def may_call_a_model(bill: Bill) -> list[str]:
    """A sentence for each evaluator that is billed because it is not known to be free."""
    return [
        f"{line.name} may call a model: {line.unsure}. If a run of it uses no network and no process, it is free from "
        "then on. To say so yourself, give it the attribute billed = False."
        for line in bill.evaluators
        if line.unsure and line.new
    ]


def not_read(bill: Bill) -> list[str]:
    """Why stored work is not taken to be current, and the way to say that it is."""
    if not bill.untracked:
        return []
    more = len(bill.untracked) - _MOST_NAMED
    unread = ", ".join(bill.untracked[:_MOST_NAMED]) + f" and {more:,} more, which plan.untracked lists" * (more > 0)
    lines = [f"oryxnb cannot read {unread}, so each run checks the stored work, or makes it again where it cannot."]
    if bill.standing:
        lines.append(f"{count(bill.standing, 'call')} made towards this run will not be checked, unless verify=True.")
    if bill.has_calls_due or not bill.to_check:
        lines.append(
            f"To vouch that none of that changes an output, give ignore={list(bill.unread[:_MOST_NAMED])!r}. "
            "Changes inside it then go unnoticed, such as to a framework's tools, prompts or model."
        )
    return lines


def checking(bill: Bill) -> str:
    """What a check does besides reading."""
    hosts = f" It contacts {', '.join(bill.hosts[:_MOST_NAMED])}." if bill.hosts else ""
    return f"Checking sends no model request. Your code runs again, and its tools act for real.{hosts}"


def work(bill: Bill) -> str:
    """ "180 calls + 180 judge calls, about $0.63"."""
    up_to = "up to " * any(line.up_to for line in bill.evaluators if line.billed)
    racing = any(line.up_to for line in bill.arms)
    calls = ["up to " * racing + count(bill.new_calls, "call")] if bill.new_calls else []
    calls += [up_to + count(bill.new_judge_calls, "judge call")] if bill.new_judge_calls else []
    calls += [count(bill.to_check, "check")] if bill.to_check else []
    if bill.cost is None:
        cost = "cost unknown"
    elif bill.cost:
        cost = total(bill.cost, "about ")
    else:
        cost = "free"
    return f"{' + '.join(calls)}, {cost}"


def action(bill: Bill, *, retry: bool = False) -> str | None:
    """What the button that approves this bill says, or None if there is nothing to do but check."""
    if bill.has_calls_due:
        return f"{'Run' if bill.needs_approval and not retry else 'Retry'} {work(bill)}"
    return "Re-score (no model calls)" if bill.new_scores and not bill.to_check else None


def bill_text(bill: Bill) -> str:
    rows = [("arm", "stored", "new", "estimate", "why")]
    rows += [(e.name, e.stored, e.new, e.estimate, e.why) for e in _entries(bill)]
    widths = [max(len(row[i]) for row in rows) for i in range(4)]
    table = [
        f"  {name:<{widths[0]}}  {stored:>{widths[1]}}  {new:>{widths[2]}}  {cost:>{widths[3]}}  {why}".rstrip()
        for name, stored, new, cost, why in rows
    ]
    due = f"Due: {work(bill)}." if bill.has_calls_due or bill.to_check else "No model calls are due."
    return "\n".join(
        [
            f"{bill.name}: {bill.shape}",
            *table,
            due,
            *[checking(bill)] * bool(bill.to_check),
            *bill.warnings,
            *_small_print(bill),
        ]
    )


def bill_html(bill: Bill, *, folded: bool = False) -> Markup:
    """`folded` keeps the table behind a disclosure, for when the result is what matters."""
    return render_html(
        "bill",
        bill=bill,
        entries=_entries(bill),
        cautions=[] if folded else bill.warnings,
        small_print=_small_print(bill),
        edits=lambda entry: edits_html({entry.why: entry.edits}),
        folded=folded,
        stored=count(bill.cached_calls, "call"),
    )


def _value(value: Any) -> str:
    data = plain(value)
    if isinstance(data, dict) and data:
        text = "\n".join(f"{key}: {v if isinstance(v, str) else _line(v)}" for key, v in data.items())
    else:
        text = data if isinstance(data, str) else _line(data)
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}... ({len(text) - _SHOWN:,} more characters)"


def _line(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, default=str) if isinstance(data, list) else str(data)


def _trial_rows(trial: CheckedCall) -> list[tuple[str, Any]]:
    rows = [("input", trial.inputs)]
    rows += [("expected", trial.expected)] if trial.expected is not None else []
    rows += [("output", trial.output)] if trial.answered else []
    for name, value in trial.scores.items():
        rows.append((name, str(value) + (f": {trial.reasons[name]}" if name in trial.reasons else "")))
    rows += [(name, "no verdict") for name in trial.unscored]
    return rows + ([("error", f"{trial.traceback}{trial.error}")] if trial.error else [])


def _trial_summary(trial: CheckedCall) -> str:
    origin = "stored call, nothing spent" if trial.stored else "kept" if trial.answered else "not scored"
    cost = "cost not measured" if trial.cost is None else price(trial.cost)
    took = f"{duration(trial.duration)}, " if trial.duration else ""
    return f"{trial.arm}, case {trial.case_name}: {took}{cost}, {origin}"


def trial_text(trial: CheckedCall) -> str:
    rows = [f"  {name}: " + _value(value).replace("\n", "\n    ") for name, value in _trial_rows(trial)]
    return "\n".join([f"Check {'ran' if trial.ok else 'FAILED'} ({_trial_summary(trial)})", *rows])


def trial_html(trial: CheckedCall, look: Look) -> Markup:
    body = Markup().join(titled_html(title, value_html(value, look)) for title, value in _trial_rows(trial))
    body += folded_steps_html(trial.steps, look) if trial.steps else Markup()
    toggle = rendered_toggle(look) if look.live else ""
    return render_html("bill_check", ok=trial.ok, summary=_trial_summary(trial), body=body, toggle=toggle)


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "under 1 ms"
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
