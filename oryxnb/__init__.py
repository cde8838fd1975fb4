"""LLM evals in Jupyter: is it better, what will finding out cost, and which outputs changed?"""

from oryxnb._display import widget
from oryxnb._errors import (
    ArgumentError,
    BaselineError,
    CaseFileError,
    ColumnError,
    ConfirmationNeeded,
    Declined,
    EvalFailureRateError,
    OryxError,
    SetupError,
    StoreError,
    VariantError,
)

__all__ = [
    "ArgumentError",
    "BaselineError",
    "CaseFileError",
    "ColumnError",
    "ConfirmationNeeded",
    "Declined",
    "EvalFailureRateError",
    "OryxError",
    "SetupError",
    "StoreError",
    "VariantError",
    "widget",
]
