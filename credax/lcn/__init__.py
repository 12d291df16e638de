"""Formulas, networks, the Markov condition and their files."""

from credax.lcn.files import load
from credax.lcn.formula import Formula
from credax.lcn.formula_text import parse_formula
from credax.lcn.many_valued import ManyValuedNetwork, VertexList
from credax.lcn.network import Independence, Network, Sentence
from credax.lcn.text import parse

__all__ = [
    "Formula",
    "Independence",
    "ManyValuedNetwork",
    "Network",
    "Sentence",
    "VertexList",
    "load",
    "parse",
    "parse_formula",
]
