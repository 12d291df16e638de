"""Hanabi with a belief graph whose bounds gate the choice of move."""

from credax.hanabi.conventions import Mind
from credax.hanabi.playing import play
from credax.hanabi.positions import scenarios, try_scenarios
from credax.selection.gate import Gate
from credax.selection.gate.choosers import Chooser

__all__ = ["Chooser", "Gate", "Mind", "play", "scenarios", "try_scenarios"]
