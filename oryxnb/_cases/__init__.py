"""Loads cases from files, DataFrames and lists."""

from oryxnb._cases.case_list import CaseList
from oryxnb._cases.load import as_cases, load_cases

__all__ = ["CaseList", "as_cases", "load_cases"]
