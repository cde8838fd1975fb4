from pathlib import Path

import pytest

import oryxnb as ev


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(name, content, **options):
    return ev.load_cases(write(name, content), **options)


def refusal(name, content, **options):
    with pytest.raises(ev.CaseFileError) as raised:
        load(name, content, **options)
    return str(raised.value)


def inputs(cases):
    return [case.inputs for case in cases]
