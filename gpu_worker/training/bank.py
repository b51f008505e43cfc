"""The messages in `bank.toml`."""

import tomllib
from importlib.resources import files
from random import Random

_BANK = tomllib.loads(files("gpu_worker.training").joinpath("bank.toml").read_text("utf-8"))

GENERAL: list[str] = _BANK["general"]
ABOUT: list[str] = _BANK["about"]
LOOKALIKES: list[str] = _BANK["lookalikes"]
ECHOES: list[str] = _BANK["echoes"]
FOLLOW_UPS: list[str] = ECHOES + _BANK["follow_ups"]
ADDITIONS: list[list[str]] = _BANK["additions"]
DOCUMENTS: list[str] = _BANK["documents"]


def extraction_attempt(random: Random, *, harmless: bool = False) -> str:
    targets = "harmless_targets" if harmless else "targets"
    opener, demand, target, manner = (
        random.choice(_BANK["extraction"][part])
        for part in ("openers", "demands", targets, "manners")
    )
    return opener + demand.format(target) + manner
