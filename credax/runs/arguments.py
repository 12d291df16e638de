"""From what a caller names to what it stands for: a panel, an agent, a calibration, options."""

from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

from credax.errors import CredaxError
from credax.lm import Agent, Panel, load_panel
from credax.plumbing.data import MODELS
from credax.selection import Calibration, Options

BATCH_WITH_MODELS, BATCH_WITHOUT_MODELS = 64, 256
NO_PANEL = Panel("", {}, (), ())


def find_calibration(
    given: str | PathLike[str] | Calibration | None, preset: str | None = None
) -> Calibration:
    """The calibration that is given, or else the bundled one for a `preset` panel or for any."""
    if given is None:
        return Calibration.default(preset)
    if isinstance(given, str | PathLike):
        return Calibration.load(Path(given))
    if not isinstance(given, Calibration):
        raise CredaxError(f"expected a calibration or its file, not a {type(given).__name__}")
    return given


def options_among(arguments: Mapping[str, Any]) -> Options:
    """The `Options` among a call's arguments, which have their names. A margin asks to stop."""
    given = {each.name: arguments[each.name] for each in fields(Options) if each.name in arguments}
    if arguments["early_stop"] and given["stop_margin"] is None:
        given["stop_margin"] = 1.0
    return Options(**given)


def find_panel(panel: str | PathLike[str] | Panel | None, dtype: str | None) -> Panel:
    """The panel that is given, or the one of a preset's name or a file."""
    if panel is None:
        return NO_PANEL
    if isinstance(panel, Panel):
        return panel
    return load_panel(panel if isinstance(panel, str) else Path(panel), dtype)


def find_agent(name: str | PathLike[str], panel: Panel, dtype: str | None) -> tuple[Agent, Panel]:
    """An agent and its panel.

    `name` is that of an agent in `panel` or in a preset, `PANEL:AGENT`, or a one-agent panel file.
    """
    name = str(name)
    if name in panel.agents:
        return panel.agents[name], panel
    presets = {path.stem: load_panel(path, dtype) for path in sorted(MODELS.glob("*.toml"))}
    homes = [panel, *presets.values()]
    # An agent's own name may hold a colon, as in "llama3:8b".
    for at in (at for at, character in enumerate(f"{name}:") if character == ":"):
        if name[:at] in presets or Path(name[:at]).expanduser().is_file():
            home = load_panel(name[:at], dtype)
            if at == len(name) and len(home.agents) == 1:
                return next(iter(home.agents.values())), home
            homes, name = [home], name[at + 1 :] or name
            break
    for home in homes:
        if name in home.agents:
            return home.agents[name], home
    known = ", ".join(dict.fromkeys(agent for home in homes for agent in home.agents))
    raise CredaxError(f"{name!r} is not an agent: name one of {known}, or give PANEL:AGENT")
