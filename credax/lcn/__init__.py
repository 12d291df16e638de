"""Formulas, networks, the Markov condition and `.lcn` text."""

from credax.lcn.formula import Formula
from credax.lcn.network import Independence, Network, Sentence
from credax.lcn.text import load, parse, parse_formula

__all__ = ["Formula", "Independence", "Network", "Sentence", "load", "parse", "parse_formula"]
