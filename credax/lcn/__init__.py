"""Formulas, networks, the Markov condition and their files."""

from credax.lcn.files import load
from credax.lcn.formula import Formula
from credax.lcn.formula_text import parse_formula
from credax.lcn.network import Independence, ManyValuedNetwork, Network
from credax.lcn.sentences import Sentence, VertexList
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
