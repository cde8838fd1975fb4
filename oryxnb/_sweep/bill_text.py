"""Formats a bill and a checked call for the terminal, the panel and static HTML."""

import json
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from oryxnb._core.steps import Edit
from oryxnb._core.typed_columns import to_plain_data
from oryxnb._engine.plan.bill import Bill, Line
from oryxnb._engine.run.checked_call import CheckedCall
from oryxnb._sweep.batch_text import batch_notes, describe_cost, out_note
from oryxnb._ui.jinja import render_html
from oryxnb._ui.numbers import count, money, price, total
from oryxnb._ui.style import arm_colours
from oryxnb._values.prompt_diff import edits_html
from oryxnb._values.steps_html import folded_steps_html
from oryxnb._values.value_html import RenderOptions, rendered_toggle, titled_html, value_html
from oryxnb.scorers._retrieval import relevant_positions

_MAX_VALUE_CHARS = 2_000
_MAX_NAMES = 8


@dataclass(frozen=True)
class _Entry:
    """One formatted row of the bill's table."""

    name: str
    stored: str
    new: str
    estimate: str
    why: str
    colour: str | None
    edits: tuple[Edit, ...]


def _entry(bill: Bill, name: str, line: Line, colour: str | None = None) -> _Entry:
    if line.new:
        estimate = total(bill.cost_of(line)) if line.billed else "free"
    elif line.to_check:
        estimate = "free"
    else:
        estimate = "-"
    new = f"up to {line.new:,}" if line.up_to else f"{line.new:,}"
    unsure = "may call a model" if line.unsure and line.new else ""
    to_check = f"{line.to_check:,} to check" if line.to_check else ""
    why = "; ".join(filter(None, [unsure, line.why, to_check]))
    return _Entry(name, f"{line.stored:,}", new, estimate, why, colour, line.edits)


def _entries(bill: Bill) -> list[_Entry]:
    colours = arm_colours([line.name for line in bill.arms])
    entries = []
    for line in bill.arms:
        name = f"{line.name} (baseline)" if line.name == bill.baseline else line.name
        entries.append(_entry(bill, name, line, colours[line.name]))
    for line in bill.evaluators:
        if line.billed or line.why:
            kind = "judge" if line.billed and not line.unsure else "scorer"
            entries.append(_entry(bill, f"{kind}: {line.name}", line))
    return entries


def _small_print(bill: Bill) -> list[str]:
    """Return what to know before approving the bill."""
    due = bill.due_lines
    lines = untracked_notes(bill)
    lines += bill.price_notes
    if due and bill.at_most:
        lines.append(
            "It may cost less: unchanged requests are replayed from the store. "
            "Check for changes, or verify(), finds the true price for free."
        )
    lines += unsure_evaluator_notes(bill)
    if due and bill.cost is None and not bill.price_notes:
        lines.append("A price is unknown until a checked call shows one, or cost_per_call= gives it.")
    if due and bill.max_cost is not None:
        lines.append(f"The run stops at {money(bill.max_cost)}.")
    elif due:
        lines.append(
            f"The run pauses at {money(bill.limit)} and asks again. "
            "With confirm=False or --yes, only max_cost limits it."
        )
    lines += batch_notes(bill)
    if due and bill.may_stop_early:
        lines.append("The run stops early if the difference becomes clear.")
    if any(line.up_to for line in bill.arms):
        lines.append("The race stops calling an arm once it is shown to be worse than another.")
    if bill.left_out:
        lines.append(f"Taken for API keys, so a change bills nothing: {', '.join(bill.left_out)}.")
    return lines


def _details(bill: Bill) -> list[str]:
    """Return where the bill's figures come from."""
    sources: dict[str, list[str]] = {}
    for line in bill.due_lines:
        if line.source:
            sources.setdefault(line.source, []).append(line.name)
    single_source = len(sources) == 1 and all(line.source for line in bill.due_lines)
    descriptions = [source if single_source else f"{source} ({', '.join(names)})" for source, names in sources.items()]
    lines = [f"Estimated from {'; '.join(descriptions)}."] if descriptions else []
    if shared := sum(line.shared for line in bill.evaluators):
        lines.append(f"{count(shared, 'score')} will be copied from equal outputs, at no cost.")
    in_project = bill.store.is_relative_to(bill.root)
    store = bill.store.relative_to(bill.root) if in_project else bill.store
    return [*lines, f"Project root: {bill.root}. Store: {store}."]


def unsure_evaluator_notes(bill: Bill) -> list[str]:
    """Return a sentence for each evaluator that is billed because it is not known to be free."""
    return [
        f"{line.name} may call a model: {line.unsure}. If a run of it uses no network and no process, it is free from "
        "then on. To say so yourself, give it the attribute billed = False."
        for line in bill.evaluators
        if line.unsure and line.new
    ]


def untracked_notes(bill: Bill) -> list[str]:
    """Explain why stored work is not assumed to be current, and how the user can declare that it is."""
    if not bill.untracked:
        return []
    more = len(bill.untracked) - _MAX_NAMES
    unread = ", ".join(bill.untracked[:_MAX_NAMES])
    if more > 0:
        unread += f" and {more:,} more, which plan.untracked lists"
    lines = [f"oryxnb cannot read {unread}, so each run checks the stored work, or makes it again where it cannot."]
    if bill.resumed_calls:
        lines.append(
            f"{count(bill.resumed_calls, 'call')} made towards this run will not be checked, unless verify=True."
        )
    if bill.has_calls_due or not bill.to_check:
        lines.append(
            f"To vouch that none of that changes an output, give ignore={list(bill.unread[:_MAX_NAMES])!r}. "
            "Changes inside it then go unnoticed, such as to a framework's tools, prompts or model."
        )
    return lines


def check_side_effects(bill: Bill) -> str:
    """Describe the side effects of a check for changes."""
    hosts = f" It contacts {', '.join(bill.hosts[:_MAX_NAMES])}." if bill.hosts else ""
    return f"Checking sends no model request. Your code runs again, and its tools act for real.{hosts}"


def describe_work(bill: Bill) -> str:
    """Summarise the work that is due, as in "180 calls + 180 judge calls, about $0.63"."""
    calls = []
    if bill.new_calls:
        prefix = "up to " if any(line.up_to for line in bill.arms) else ""
        calls.append(prefix + count(bill.new_calls, "call"))
    if bill.new_judge_calls:
        prefix = "up to " if any(line.up_to for line in bill.evaluators if line.billed) else ""
        calls.append(prefix + count(bill.new_judge_calls, "judge call"))
    if bill.to_check:
        calls.append(count(bill.to_check, "check"))
    how = " as a batch" if bill.batch and bill.can_batch else ""
    return f"{' + '.join(calls)}{how}, {describe_cost(bill)}"


def run_button_label(bill: Bill, *, retry: bool = False) -> str | None:
    """Return the label of the button that approves this bill, or None if nothing but checks is due."""
    if bill.has_calls_due:
        return f"{'Run' if bill.needs_approval and not retry else 'Retry'} {describe_work(bill)}"
    return "Re-score (no model calls)" if bill.new_scores and not bill.to_check else None


def bill_text(bill: Bill) -> str:
    rows = [("arm", "stored", "new", "estimate", "why")]
    rows += [(entry.name, entry.stored, entry.new, entry.estimate, entry.why) for entry in _entries(bill)]
    widths = [max(len(row[i]) for row in rows) for i in range(4)]
    table = [
        f"  {name:<{widths[0]}}  {stored:>{widths[1]}}  {new:>{widths[2]}}  {cost:>{widths[3]}}  {why}".rstrip()
        for name, stored, new, cost, why in rows
    ]
    due = f"Due: {describe_work(bill)}." if bill.has_calls_due or bill.to_check else "No model calls are due."
    lines = [f"{bill.name}: {bill.shape}", *table, due, *filter(None, [out_note(bill)])]
    if bill.to_check:
        lines.append(check_side_effects(bill))
    return "\n".join([*lines, *bill.warnings, *_small_print(bill), *_details(bill)])


def bill_html(bill: Bill, *, folded: bool = False) -> Markup:
    """Render the bill. `folded` collapses the table, for when the result matters more."""
    return render_html(
        "bill",
        bill=bill,
        entries=_entries(bill),
        cautions=[] if folded else bill.warnings,
        out=out_note(bill),
        small_print=_small_print(bill),
        details=_details(bill),
        edits=lambda entry: edits_html({entry.why: entry.edits}),
        folded=folded,
        stored=count(bill.cached_calls, "call"),
    )


def _format_value(value: Any) -> str:
    data = to_plain_data(value)
    if isinstance(data, dict) and data:
        text = "\n".join(f"{key}: {v if isinstance(v, str) else _format_inline(v)}" for key, v in data.items())
    else:
        text = data if isinstance(data, str) else _format_inline(data)
    if len(text) <= _MAX_VALUE_CHARS:
        return text
    return f"{text[:_MAX_VALUE_CHARS]}... ({len(text) - _MAX_VALUE_CHARS:,} more characters)"


def _format_inline(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, default=str) if isinstance(data, list) else str(data)


def _check_rows(call: CheckedCall) -> list[tuple[str, Any]]:
    rows = [("input", call.inputs)]
    rows += [("expected", call.expected)] if call.expected is not None else []
    rows += [("output", call.output)] if call.answered else []
    for name, value in call.scores.items():
        rows.append((name, str(value) + (f": {call.reasons[name]}" if name in call.reasons else "")))
    rows += [(name, "no verdict") for name in call.unscored]
    return rows + ([("error", f"{call.traceback}{call.error}")] if call.error else [])


def _check_summary(call: CheckedCall) -> str:
    if call.stored:
        origin = "stored call, nothing spent"
    elif call.answered:
        origin = "kept"
    else:
        origin = "not scored"
    cost = "cost not measured" if call.cost is None else price(call.cost)
    elapsed = f"{format_duration(call.duration)}, " if call.duration else ""
    return f"{call.arm}, case {call.case_name}: {elapsed}{cost}, {origin}"


def check_text(call: CheckedCall) -> str:
    rows = [f"  {name}: " + _format_value(value).replace("\n", "\n    ") for name, value in _check_rows(call)]
    return "\n".join([f"Check {'ran' if call.ok else 'FAILED'} ({_check_summary(call)})", *rows])


def check_html(call: CheckedCall, options: RenderOptions) -> Markup:
    relevant = {"output": relevant_positions(call.reasons)}
    body = Markup().join(
        titled_html(title, value_html(value, options, relevant=relevant.get(title)))
        for title, value in _check_rows(call)
    )
    body += folded_steps_html(call.steps, options) if call.steps else Markup()
    toggle = rendered_toggle(options) if options.live else ""
    return render_html("bill_check", ok=call.ok, summary=_check_summary(call), body=body, toggle=toggle)


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "under 1 ms"
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
