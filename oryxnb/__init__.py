"""LLM evals in Jupyter: is it better, what will finding out cost, and which outputs changed?"""

from oryxnb import _views as _views
from oryxnb import checks, scorers
from oryxnb._agents.conversation import converse, converse_async, simulated_user
from oryxnb._agents.tools import ToolCall, tool_calls
from oryxnb._arms.axes import fixed, named
from oryxnb._arms.git import git_sha, git_tree
from oryxnb._arms.parameters import (
    BoolParameter,
    ChoiceParameter,
    DateParameter,
    DictParameter,
    EnumParameter,
    FloatParameter,
    IntParameter,
    ListParameter,
    Parameter,
)
from oryxnb._arms.prompt_arm import PromptArm, Variant
from oryxnb._cases import load_cases
from oryxnb._cli.commands import build_app, cli
from oryxnb._core.errors import (
    ArgumentError,
    BaselineError,
    CaseFileError,
    ColumnError,
    ConfirmationNeeded,
    Declined,
    EvalFailureRateError,
    GateError,
    OryxError,
    SetupError,
    StoreError,
    VariantError,
)
from oryxnb._core.version import __version__ as __version__
from oryxnb._engine.spec.prefer import prefer
from oryxnb._engine.spec.when import when
from oryxnb._fingerprint import hash_files
from oryxnb._gateway.attribution import role
from oryxnb._labels.annotator.annotator import Annotator
from oryxnb._labels.correction.alignment import Alignment, GradeAlignment, corrected_rate, judge_alignment
from oryxnb._metrics.grid import delta_ci, rate_ci
from oryxnb._metrics.metric import Metric
from oryxnb._result.choices import Best
from oryxnb._result.result import EvalResult, combine
from oryxnb._result.transcript import Transcript
from oryxnb._result.verdict import Verdict
from oryxnb._review.viewer.side_by_side import SideBySide
from oryxnb._stats.noise import noise_ceiling
from oryxnb._stats.power import cases_needed
from oryxnb._sweep.history.history import history, load_run
from oryxnb._sweep.plan import CallCheck, Plan
from oryxnb._sweep.probe.judge_probe import JudgeProbe
from oryxnb._sweep.sweep import Sweep, sweep
from oryxnb._sweep.task_eval import TaskEval
from oryxnb._sweep.verification import Verification
from oryxnb._traces import load_traces
from oryxnb._ui.display import widget
from oryxnb._verdict.tradeoff.tradeoff import Tradeoff

__all__ = [
    "Alignment",
    "Annotator",
    "ArgumentError",
    "BaselineError",
    "Best",
    "BoolParameter",
    "CallCheck",
    "CaseFileError",
    "ChoiceParameter",
    "ColumnError",
    "ConfirmationNeeded",
    "DateParameter",
    "Declined",
    "DictParameter",
    "EnumParameter",
    "EvalFailureRateError",
    "EvalResult",
    "FloatParameter",
    "GateError",
    "GradeAlignment",
    "IntParameter",
    "JudgeProbe",
    "ListParameter",
    "Metric",
    "OryxError",
    "Parameter",
    "Plan",
    "PromptArm",
    "SetupError",
    "SideBySide",
    "StoreError",
    "Sweep",
    "TaskEval",
    "ToolCall",
    "Tradeoff",
    "Transcript",
    "Variant",
    "VariantError",
    "Verdict",
    "Verification",
    "build_app",
    "cases_needed",
    "checks",
    "cli",
    "combine",
    "converse",
    "converse_async",
    "corrected_rate",
    "delta_ci",
    "fixed",
    "git_sha",
    "git_tree",
    "hash_files",
    "history",
    "judge_alignment",
    "load_cases",
    "load_run",
    "load_traces",
    "named",
    "noise_ceiling",
    "prefer",
    "rate_ci",
    "role",
    "scorers",
    "simulated_user",
    "sweep",
    "tool_calls",
    "when",
    "widget",
]
