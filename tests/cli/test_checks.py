import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from oryxnb._cli.app import app
from tests.cases.files import write
from tests.checks.test_fixtures import EMPTY, RELEASED

PRIORITY = {"type": "enum", "field": "priority", "values": ["low", "high"]}


def run(*args, stdin=None):
    return CliRunner().invoke(app, list(map(str, args)), input=stdin)


def check(specs, stdin, *args):
    return run("check", "--checks", write("checks.json", json.dumps(specs)), *args, stdin=stdin)


@pytest.mark.parametrize("specs", [PRIORITY, [PRIORITY], {"version": 1, "checks": [PRIORITY]}])
def test_check_reads_a_file_or_standard_input(specs):
    passed = check(specs, None, write("out.json", '\ufeff{"priority": "low"}\r\n'))
    assert (passed.exit_code, passed.stdout) == (0, "Passed: 1 check\n")
    failed = check(specs, '{"priority": "soon"}', "-")
    assert failed.exit_code == 1
    assert "error invalid_enum at priority" in failed.stdout


@pytest.mark.parametrize(
    ("spec", "text", "code"),
    [
        ({"type": "json"}, '"hello"', 0),
        ({"type": "json"}, "hello", 1),
        ({"type": "regex", "pattern": r"^\d+$"}, "12345\n", 0),
        ({"type": "range", "max": 5}, "5\n", 0),
        ({"type": "enum", "values": ["low"]}, "low\n", 0),
        ({"type": "nonEmpty"}, "", 1),
        ({"type": "requiredFields", "fields": ["a"]}, "Sure!", 1),
    ],
)
def test_an_output_is_json_or_plain_text(spec, text, code):
    assert check(spec, text).exit_code == code


def test_fail_on_and_json_output():
    warning = PRIORITY | {"severity": "warning"}
    assert check(warning, "{}").exit_code == 0
    result = check(warning, "{}", "--fail-on", "warning", "--format", "json")
    (failure,) = json.loads(result.stdout)["failures"]
    assert (result.exit_code, failure["code"], failure["path"]) == (1, "missing_field", "priority")


def test_fixtures_runs_files_and_folders():
    assert run("fixtures", RELEASED).exit_code == 0
    file = write("empty.json", json.dumps(EMPTY))
    result = run("fixtures", RELEASED, file)
    assert result.exit_code == 1
    assert "FAIL empty (empty.json)" in result.stdout
    assert result.stdout.endswith("3 fixtures: 2 passed, 1 failed\n")
    result = run("fixtures", file, "--fail-on", "critical", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["results"][0]["name"]) == (0, "empty")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("check", "--checks"),
        ("check --checks absent.json", "absent.json"),
        ("check --checks broken.json", "line 1 column 2"),
        ("check --checks none.json", "nothing could fail"),
        ("check --checks good.json latin.txt", "UTF-8"),
        ("check --checks good.json folder", "folder"),
        ("check --checks good.json --fail-on fatal", "fatal"),
        ("fixtures folder", "no fixtures"),
        ("fixtures good.json", "good.json, fixture 1"),
        ("fixtures good.json --format xml", "xml"),
    ],
)
def test_bad_usage_or_input_exits_with_2(args, message):
    files = {"broken.json": "{", "none.json": "[]", "good.json": json.dumps(PRIORITY), "latin.txt": b"\xe9"}
    for name, content in (files | {"folder/notes.txt": ""}).items():
        write(name, content)
    result = run(*args.split(), stdin="{}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_output_is_safe_on_a_windows_code_page_and_holds_no_control_characters():
    write("checks.json", json.dumps({"type": "noExtraFields", "fields": ["a"]}))
    result = subprocess.run(
        [sys.executable, "-m", "oryxnb", "check", "--checks", "checks.json"],
        input='{"é日\\u001b[2J\\n\\ud800": 1}'.encode(),
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert (result.returncode, result.stderr) == (1, b"")
    assert r"at é\u65e5\x1b[2J\n\ud800 " in result.stdout.decode("cp1252")
