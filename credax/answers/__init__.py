"""From a reply to its final answer, and whether two are the same. No claims, and no JAX."""

from credax.answers.comparing import extract_answer as extract_answer
from credax.answers.comparing import option_to_read as option_to_read
from credax.answers.comparing import same_answer as same_answer
from credax.answers.form import KINDS as KINDS
from credax.answers.form import UNDECLARED as UNDECLARED
from credax.answers.form import AnswerForm as AnswerForm
from credax.answers.form import Found as Found
from credax.answers.form import Source as Source
from credax.answers.grading import normalise_gold as normalise_gold
from credax.answers.phrases.literals import is_about_code as is_about_code
from credax.answers.phrases.options import as_options as as_options
from credax.answers.replies.cleaning import clean_text as clean_text
