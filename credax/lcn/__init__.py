"""Formulas, networks, the Markov condition and `.lcn` text."""

from credax.lcn.formula import Formula
from credax.lcn.formula_text import parse_formula
from credax.lcn.network import Independence, Network, Sentence
from credax.lcn.text import load, parse

__all__ = ["Formula", "Independence", "Network", "Sentence", "load", "parse", "parse_formula"]
