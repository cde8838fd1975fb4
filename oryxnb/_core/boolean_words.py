"""Words that mean true or false, in groups. Each parser uses only the groups that are unambiguous in its input."""

PLAIN = {"true": True, "yes": True, "false": False, "no": False}
DIGITS = {"1": True, "1.0": True, "0": False, "0.0": False}
LETTERS = {"y": True, "n": False}
VERDICTS = {"pass": True, "fail": False}
