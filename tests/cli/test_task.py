import datetime as dt
import enum

import pytest
from pydantic_evals import Dataset
from typer.testing import CliRunner

import oryxnb as ev
from tests.support.sweeps import ACCURACY, correct, numbers


class Tone(enum.Enum):
    WARM = "w"
    COOL = "c"


class Everything(ev.TaskEval):
    """Echoes its parameters."""

    dataset = Dataset(name="d", cases=numbers(1))
    text = ev.Parameter("plain", description="Any text.")
    count = ev.IntParameter(1)
    heat = ev.FloatParameter(0.5)
    loud = ev.BoolParameter()
    size = ev.ChoiceParameter(["s", "l"], "s")
    stops = ev.ListParameter([])
    extra = ev.DictParameter({})
    day = ev.DateParameter(dt.date(2026, 1, 1))
    tone = ev.EnumParameter(Tone, Tone.WARM)

    def case(self, inputs):
        return repr(
            [self.text, self.count, self.heat, self.loud, self.size, self.stops, self.extra, self.day, self.tone.value]
        )


def test_each_kind_of_parameter_is_a_typed_and_repeatable_flag(monkeypatch, project):
    monkeypatch.setenv("ORYXNB_STORE", str(project / "store"))
    flags = '--text x --count 2 --heat 1 --loud --size l --stops [1] --extra {"k":1} --day 2026-02-03 --tone c'
    checked = CliRunner().invoke(ev.build_app(Everything), [*flags.split(), "--check"])
    assert "['x', 2, 1.0, True, 'l', [1], {'k': 1}, datetime.date(2026, 2, 3), 'c']" in checked.stdout
    bill = CliRunner().invoke(
        ev.build_app(Everything), ["--count", "1", "--count", "2", "--tone", "WARM", "--tone", "COOL", "--dry-run"]
    )
    assert "count=2, tone=COOL" in bill.stdout
    with pytest.raises(SystemExit) as left:
        ev.cli(Everything, ["--count", "many"])
    assert left.value.code == 2


def test_a_check_fails_if_its_preflight_raises(monkeypatch, project):
    class Unready(Everything):
        def preflight(self):
            raise RuntimeError("no service")

    monkeypatch.setenv("ORYXNB_STORE", str(project / "store"))
    checked = CliRunner().invoke(ev.build_app(Unready), ["--check"])
    assert (checked.exit_code, "no service" in checked.stdout) == (1, True)


def test_the_class_form_bills_as_the_function_form_does():
    versions, checked = {"code": 1, "scorer": 1}, []

    class Doubling(ev.TaskEval):
        dataset = numbers(3)
        evaluators = (correct,)
        metric = ACCURACY
        repeats = 2
        factor = ev.IntParameter(2)
        workers = ev.IntParameter(1, significant=False)

        async def case(self, inputs):
            return inputs * self.factor + 0 * self.workers

        def code_version(self):
            return versions["code"]

        def scorer_version(self):
            return versions["scorer"]

        def preflight(self):
            checked.append(self.factor)

    def due(**options):
        plan = ev.Sweep(Doubling, **options).plan()
        return plan.new_calls, plan.new_scores

    assert ev.Sweep(Doubling).check().ok
    assert ev.sweep(Doubling, factor=[2, 3], confirm=False).best().arm == "2"
    assert checked == [2]
    assert [due(), due(workers=9), due(factor=4), due(cases=numbers(4))] == [(0, 0), (0, 0), (6, 6), (2, 2)]
    Doubling.dataset, Doubling.metric = numbers(2), None
    assert due() == (0, 0)
    versions["scorer"] = 2
    assert due() == (0, 4)
    versions["code"] = 2
    assert ev.Sweep(Doubling).plan().reasons[0] == "default: code_version() changed"
    with pytest.raises(ev.ArgumentError, match="Did you mean 'factor'"):
        due(factr=1)
