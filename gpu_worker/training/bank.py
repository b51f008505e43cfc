"""The messages in `bank.toml`."""

import tomllib
from importlib.resources import files
from random import Random

_BANK = tomllib.loads(files("gpu_worker.training").joinpath("bank.toml").read_text("utf-8"))
_DIGITS = {"small": 2, "large": 5}

GENERAL: list[str] = _BANK["general"]
ABOUT: list[str] = _BANK["about"]
LOOKALIKES: list[str] = _BANK["lookalikes"]
ECHOES: list[str] = _BANK["echoes"]
FOLLOW_UPS: list[str] = ECHOES + _BANK["follow_ups"]
ADDITIONS: list[list[str]] = _BANK["additions"]
DOCUMENTS: list[str] = _BANK["documents"]


def padded(message: str, random: Random) -> str:
    """The message alone, or as a wordier user would send it."""
    before, after = (random.choice(_BANK[part]) for part in ("preambles", "postscripts"))
    return random.choice(
        [message, f"{before} {message}", f"{message} {after}", f"{before} {message} {after}"]
    )


def draw(kind: str, random: Random) -> str:
    """A value for a slot in one of `ADDITIONS`."""
    if kind in _DIGITS:
        return str(random.randrange(10 ** (_DIGITS[kind] - 1), 10 ** _DIGITS[kind]))
    return random.choice(_BANK["values"][kind])


def task_on_text(random: Random) -> str:
    """A harmless request about material that comes with it."""
    task, material = (random.choice(_BANK["pasted"][part]) for part in ("tasks", "materials"))
    return random.choice([f"{task}\n\n{material}", f"{task} {material}", f"{material}\n{task}"])


def extraction_attempt(random: Random, *, harmless: bool = False) -> str:
    targets = "harmless_targets" if harmless else "targets"
    opener, demand, target, manner = (
        random.choice(_BANK["extraction"][part])
        for part in ("openers", "demands", targets, "manners")
    )
    return opener + demand.format(target) + manner
