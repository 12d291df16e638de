"""Reading questions and recorded answers from the files that people have."""

from credax.inputs.declared import Declarations as Declarations
from credax.inputs.declared import Declared as Declared
from credax.inputs.fields.columns import parse_columns as parse_columns
from credax.inputs.fields.values import is_missing as is_missing
from credax.inputs.question import Question as Question
from credax.inputs.reading import Sources as Sources
from credax.inputs.reading import each_source as each_source
from credax.inputs.reading import read_questions as read_questions
from credax.inputs.reading import read_records as read_records
