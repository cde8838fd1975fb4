"""The words in which people write yes and no. Each reader takes the groups that can mean nothing else to it."""

PLAIN = {"true": True, "yes": True, "false": False, "no": False}
DIGITS = {"1": True, "1.0": True, "0": False, "0.0": False}
LETTERS = {"y": True, "n": False}
VERDICTS = {"pass": True, "fail": False}
