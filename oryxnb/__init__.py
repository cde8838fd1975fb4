"""LLM evals in Jupyter: is it better, what will finding out cost, and which outputs changed?"""

from oryxnb import checks
from oryxnb._analysis.alignment import Alignment, corrected_rate, judge_alignment
from oryxnb._analysis.grid import delta_ci, rate_ci
from oryxnb._annotator import Annotator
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
from oryxnb._arms.prompt_arm import PromptArm
from oryxnb._arms.variant import Variant
from oryxnb._cases import load_cases
from oryxnb._commands import build_app, cli
from oryxnb._display import widget
from oryxnb._engine.when import when
from oryxnb._errors import (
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
from oryxnb._fingerprint import hash_files
from oryxnb._history import history, load_run
from oryxnb._metric import Metric
from oryxnb._plan import CallCheck, Plan
from oryxnb._probe import JudgeProbe
from oryxnb._result import Best, EvalResult, combine
from oryxnb._side_by_side import SideBySide
from oryxnb._stats.noise import noise_ceiling
from oryxnb._stats.power import cases_needed
from oryxnb._sweep import Sweep, sweep
from oryxnb._task import TaskEval
from oryxnb._verdict import Verdict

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
    "Variant",
    "VariantError",
    "Verdict",
    "build_app",
    "cases_needed",
    "checks",
    "cli",
    "combine",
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
    "named",
    "noise_ceiling",
    "rate_ci",
    "sweep",
    "when",
    "widget",
]
