"""What `Sweep.plan` and `Sweep.check` return."""

from oryxnb._engine.plan.approval import CHECKING, FREE_WORK, Approval
from oryxnb._engine.plan.bill import Bill
from oryxnb._engine.run.checked_call import CheckedCall
from oryxnb._sweep.bill_text import bill_html, bill_text, trial_html, trial_text
from oryxnb._ui.jinja import sendable, styled
from oryxnb._values.drawing import Look


class Plan(Bill):
    """What a run would do and cost. It prints as the bill.

    Attributes:
        new_calls: Target calls that a confirmed run makes, retries of failed ones included.
        cached_calls: Target calls whose output is stored.
        to_check: Stored calls and scores that need a check, which is free.
        new_judge_calls: Runs of billed evaluators, at most.
        new_scores: Runs of evaluators that cost nothing.
        cost: The estimate in dollars, or None if any due call has no known price.
        limit: The dollars at which the run stops, or with no `max_cost` asks again. None if nothing is billed.
        reasons: Why each arm or evaluator has work due, a line each.
        at_most: Whether replayed requests may make the run cheaper than `cost`.
        untracked: What could not be read, so that stored work is checked or made again.
        left_out: The names of what was taken for an API key, so that a change to it bills nothing.
        arms: The bill's line for each arm; `evaluators` has the others.

    Example:
        >>> plan = ev.Sweep(str.lower, cases=["A", "B"], cost_per_call=0.25).plan()
        >>> plan.new_calls, plan.cost
        (2, 0.5)
    """

    def __repr__(self) -> str:
        return sendable(bill_text(self))

    def _repr_html_(self) -> str:
        return styled(bill_html(self), "panel")


def approving(plan: Plan) -> Approval:
    """What a click on this bill, or a yes to it, allows."""
    if plan.has_calls_due:
        return Approval(billed=True, limit=plan.limit)
    return CHECKING if plan.to_check else FREE_WORK


class CallCheck(CheckedCall):
    """One call and its scores.

    Attributes:
        ok: Whether the target and its evaluators ran without an error.
        output: What the target returned, typed.
        error: The first error's message, and `traceback` the frames of your own code.
        scores: Each result by column, and `reasons` its reason. `unscored` names evaluators that gave none.
        duration: Seconds in the target.
        cost: The target's measured dollars, or None if unknown.
        stored: Whether the output was already stored, so that the target was not called.
        steps: Its model requests, as in a `Transcript`.

    Example:
        >>> checked = ev.Sweep(str.title, cases=["one call"]).check()
        >>> checked.ok, checked.output
        (True, 'One Call')
    """

    def __repr__(self) -> str:
        return sendable(trial_text(self))

    def _repr_html_(self) -> str:
        return styled(trial_html(self, Look()), "panel")
