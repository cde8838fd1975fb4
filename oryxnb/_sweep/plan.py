"""The return types of `Sweep.plan` and `Sweep.check`."""

from oryxnb._core.printable import escape_unprintable
from oryxnb._engine.plan.approval import CHECKING, FREE_WORK, Approval
from oryxnb._engine.plan.bill import Bill
from oryxnb._engine.run.checked_call import CheckedCall
from oryxnb._sweep.bill_text import bill_html, bill_text, check_html, check_text
from oryxnb._ui.jinja import standalone_html
from oryxnb._values.value_html import RenderOptions


class Plan(Bill):
    """What a run would do and cost. It prints as the bill.

    Attributes:
        new_calls: Target calls that a confirmed run makes, retries of failed ones included.
        cached_calls: Target calls whose output is stored.
        to_check: Stored calls and scores that need a check, which is free.
        new_judge_calls: The maximum number of runs of billed evaluators.
        new_scores: Runs of evaluators that cost nothing.
        cost: The estimate in dollars, or None if any due call has no known price.
        limit: The spend in dollars at which the run stops or, with no `max_cost`, asks again.
            None if nothing is billed.
        reasons: Why each arm or evaluator has work due, one line for each.
        at_most: Whether replayed requests may make the run cheaper than `cost`.
        untracked: The code and values that could not be read, which cause stored work to be checked or redone.
        left_out: The names of values that were treated as API keys, so that changing them bills nothing.
        arms: The bill's line for each arm; `evaluators` has the line for each evaluator.
        out: The round of batches that is out, with its `number`, `requests` and `since`; or None.

    Example:
        >>> plan = ev.Sweep(str.lower, cases=["A", "B"], cost_per_call=0.25).plan()
        >>> plan.new_calls, plan.cost
        (2, 0.5)
    """

    def __repr__(self) -> str:
        return escape_unprintable(bill_text(self))

    def _repr_html_(self) -> str:
        return standalone_html(bill_html(self), "panel")


def approval_for(plan: Plan) -> Approval:
    """Return the approval that the user gives by accepting this bill, with a click or at the terminal."""
    if plan.has_calls_due:
        return Approval(billed=True, limit=plan.limit, batch=plan.batch)
    return CHECKING if plan.to_check else FREE_WORK


class CallCheck(CheckedCall):
    """One call and its scores.

    Attributes:
        ok: Whether the target and its evaluators ran without an error.
        output: The target's return value, with its original type.
        error: The first error's message. `traceback` has the frames from your code.
        scores: The results by column. `reasons` has their reasons, and `unscored` names evaluators with no result.
        duration: Seconds spent in the target.
        cost: The target's measured cost in dollars, or None if unknown.
        stored: Whether the output was already stored, so that the target was not called.
        steps: The call's model requests, as in a `Transcript`.

    Example:
        >>> checked = ev.Sweep(str.title, cases=["one call"]).check()
        >>> checked.ok, checked.output
        (True, 'One Call')
    """

    def __repr__(self) -> str:
        return escape_unprintable(check_text(self))

    def _repr_html_(self) -> str:
        return standalone_html(check_html(self, RenderOptions()), "panel")
