"""Formulas, networks, the Markov condition and their files."""

from credax.lcn.files import load as load
from credax.lcn.formula import Formula as Formula
from credax.lcn.formula import parse_formula as parse_formula
from credax.lcn.network import Network as Network
from credax.lcn.sentences import Sentence as Sentence
from credax.lcn.sentences import VertexList as VertexList
from credax.lcn.text import parse as parse
