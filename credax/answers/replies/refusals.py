"""Replies that hold no answer: a refusal, a "don't know", or the error message of a failed call."""

import re
from itertools import islice

from credax.answers.replies.markers import has_marker
from credax.answers.words import sentences

_CANNOT_BE_ANSWERED = re.compile(
    r"""
      \b(?: can(?:not|['’]t)(?:\ be)? | unable\ to | impossible\ to | not\ possible\ to )
      \ (?: determine | answer | tell | solve | say | calculate | choose | do\ that
          | help\ with | assist )
    | \b(?:not\ enough|insufficient)\ information
    | \bdo(?:\ not|n['’]t)\ know
    | \bnone\ of\ the\ (?:options|choices|answers|given)
    """,
    re.VERBOSE | re.IGNORECASE,
)

# How any program reports a fault. For a question about code, that may be the answer.
_ERROR_LABEL = re.compile(
    r"""
    \W{0,3}
    (?: (?:[a-z_]++\.)*+ [A-Z]\w*(?:Error|Exception|Timeout) (?:[:(]|$)     # openai.APIError:
      | (?i: (?:(?:api|http|server|client|connection|network|request|model|unknown)[ _])?
             (?:error|exception)
             (?: ['"\]>*$]{0,2} (?::|\ -)\ ?+
                 (?! (?![45][0-9]{2}$) [-±0-9.]++\ ?\S{0,4}$ )      # but not "Error: 0.5%"
               | [\]>$] | \W?$ | \ code | \ \(?[45][0-9]{2}\b
               | \ (?:occurred|during|while|calling|generating|processing|communicating) ) )
      | (?i: an?\ (?:\w++\ )?error\ (?:has\ )?occurred | traceback\ \(most\ recent )
    )
    """,
    re.VERBOSE,
)
# What a model's server says. Only for a question about servers may that be the answer.
_SERVICE_FAULT = re.compile(
    r"""
      rate[\ _-]?limit(?:ed|[\ _]?(?:error|exceeded|reached)) | too\ many\ requests
    | exceeded\ your\ (?:current\ )?quota | quota\ exceeded | insufficient_quota
    | resource(?:\ has\ been\ |[\ _])exhausted
    | (?:request|connection|read|operation|api\ call)\ (?:timed\ out|timeout|failed)
    | connection\ (?:error|reset|refused|aborted) | max(?:imum)?\ retries
    | internal\ server\ error | bad\ gateway | gateway\ time-?out
    | service\ (?:temporarily\ )?unavailable
    | (?:server|model|engine)\ is\ (?:currently\ )?(?:overloaded|busy) | server\ had\ an\ error
    | (?:invalid|incorrect|missing)[\ _]api[\ _]key | 40[013]\ (?:bad\ request|unauth|forbidden)
    | maximum\ context\ length | context[\ _]length[\ _]exceeded
    | (?:response|content|prompt|request)\ (?:was\ )?(?:filtered|blocked)
    | something\ went\ wrong | (?:failed\ to|could\ not)\ (?:generate|get)\ (?:an?\ )?response
    | ^\W{0,2} (?: timed?\ ?out | (?:no|empty)\ (?:response|reply) ) \W{0,2}$
    | ^[\[<(] (?:invalid|empty|failed|blocked|no\ output) [\]>)]$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ASKS_ABOUT_ERRORS = re.compile(
    r"error|exception|\braise|\bthrow|log(?:ging)? level|severity", re.IGNORECASE
)
_ASKS_ABOUT_SERVERS = re.compile(r"\b(?:HTTP|API|status\ code|error\ (?:code|message)|server)\b")
# No error message calculates, draws a conclusion or takes part in a debate.
_REASONING = re.compile(
    r"""
      [0-9]\ ?=\ ?\$?-?[0-9]                                        # 3 * 4 = 12
    | \bSo\b | \b(?i: therefore | thus | hence | my | agent\ [0-9] )\b
    """,
    re.VERBOSE,
)

_APOLOGY = re.compile(
    r"""
    (?: \W*+
        (?: (?:I(?:['’]m|\ am)\ )? (?:so\ |very\ )? sorry | I\ apologi[sz]e | (?:my\ )?apologies
          | I(?:['’]m|\ am)\ afraid | unfortunately | honestly | hmm++ | well(?=,)
          | (?:that(?:['’]s|\ is)\ a\ )? (?:good|great|tough)\ question
          | as\ an?\ (?:AI|(?:large\ )?language\ model) [^,]{0,30} )\b
        [,.!\ ]*+ (?:but\ )?
    )*+
    """,
    re.VERBOSE | re.IGNORECASE,
)
_GIVES_UP = re.compile(
    r"""
      I (?: (?:\ really|\ just)?
            \ (?: can(?:not|['’]t|\ not) | could(?:\ not|n['’]t) | won['’]t | will\ not
                | do(?:\ not|n['’]?t) | did(?:\ not|n['’]t) )
            \ (?: know | recall | remember | understand | have | find | help | assist | answer
                | provide | comply | fulfil+ | say | tell | discuss | share | be\ able )
            (?! \ (?:an?\ |any\ )? (?:mistake|error|flaw|correction|objection|doubt)
              | \ (?:any\ reason\ |a\ reason\ )? to\ (?:change|revise) )   # it stands by its answer
          | (?:['’]m|\ am|\ was)\ (?:unable|unsure|not\ (?:able|sure|certain|aware|familiar))
          | \ have\ no\ (?:idea|clue|comment|information|way)
          | (?:\ must|\ have\ to)?\ (?:decline|refuse|give\ up)
          | (?:['’]d|\ would)?\ (?:rather|prefer)\ not | \ wish\ I\ knew
        )\b
    | (?:this|that|your)\ (?:request|question|content)\ (?:violates|goes\ against|is\ against)
    | there\ is\ no\ way\ to\ (?:know|tell) | please\ (?:provide|clarify|rephrase|specify)
    | (?: who\ (?:knows|can\ (?:say|tell)) | (?:nobody|no\ one)\ knows | beats\ me | idk | dunno
        | no\ (?:idea|clue|comment|information(?:\ available)?)
        | not\ sure | unsure | don['’]?t\ know
        | (?:it(?:['’]s|\ is)\ )? (?:hard|impossible)\ to\ (?:say|tell|know) )
      \W*+$
    | (?:huh|what|pardon|which\ one)?\?++$
      # A question in return: "Could you rephrase that?"
    | (?:what|which|how|can|could|would|do|did|is|are)\b [^?]*? \b(?:you|your|I)\b [^?]*+ \?$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ADVICE = re.compile(
    r"""
      \b(?: please | if\ you | let\ me\ know | feel\ free | I\ (?:suggest|recommend)
          | you\ (?:can|could|may|might|should)\ (?:try|check|consult|search|ask|contact|want) )\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ANSWERS_ANYWAY = re.compile(
    r"""
      \b(?:but|however|though|although)\b (?!,?\ (?:I\ can|you|please|if\ you)\b)
    | \b(?:guess|think|believe|maybe|perhaps|probably|likely|say(?=\ (?!for|with|wh)\w))\b
    | = | [,;:—]\ ?(?:so\ )?(?:it(?:['’]s|\ is)\b|\$?[0-9])     # "I am not sure, it's 14"
    | \b(?: is | gets? | gives | makes | equals | remains | (?:answer|result|total)\ of )
      \ \$?-?[0-9]                                              # "... and the total is 14"
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WORD_START = re.compile(r"^|\b\w")
_LONGEST_REFUSAL = 1000  # characters; a longer reply says something besides
# A server's message starts within so many words: after an error's label, or without one.
_LABELLED_WORDS, _OPENING_WORDS = 40, 6
_FEWEST_TITLE_WORDS = 4


def refuses(sentence: str) -> bool:
    """Whether a sentence says that the question cannot be answered."""
    return _CANNOT_BE_ANSWERED.search(sentence) is not None


def is_failed_call(text: str, question: str, wants_code: bool) -> bool:
    """Whether a text is an error message that was recorded in place of a reply.

    Args:
        text: The clean reply.
        question: One that asks about errors may have such a message for its answer.
        wants_code: Whether the answer is what a program gives, which may be an exception.
    """
    is_labelled = _ERROR_LABEL.match(text) is not None
    words = islice(_WORD_START.finditer(text), _LABELLED_WORDS if is_labelled else _OPENING_WORDS)
    fault = next(filter(None, (_SERVICE_FAULT.match(text, word.start()) for word in words)), None)
    if fault:
        is_asked_for = _ASKS_ABOUT_SERVERS.search(question) or fault[0].lower() in question.lower()
    elif is_labelled:
        is_asked_for = wants_code or _ASKS_ABOUT_ERRORS.search(question) is not None
    else:
        return False
    return not (is_asked_for or has_marker(text) or _REASONING.search(text))


def is_refusal(text: str, wants_code: bool) -> bool:
    """Whether a reply, or what it announces as its answer, gives up.

    What a program gives may be any text, so with `wants_code` an announcement is always an answer.
    """
    if len(text) <= _LONGEST_REFUSAL and _only_gives_up(text):
        return not has_marker(text)
    label, _, announced = text[-_LONGEST_REFUSAL:].rpartition(":")
    return not wants_code and label.lower().endswith("answer") and _only_gives_up(announced)


def _only_gives_up(text: str) -> bool:
    """Whether a text does nothing but apologise, give up, ask back and send the user elsewhere."""
    gives_up = False
    for start, end in sentences(text):
        said = _APOLOGY.sub("", text[start:end], count=1)
        if _GIVES_UP.match(said):
            gives_up = True
        elif said and not _ADVICE.search(said):
            return False
        if _ANSWERS_ANYWAY.search(said):
            return False
    return gives_up and not _is_title(text)


def _is_title(text: str) -> bool:
    """As "Are You Being Served?" is."""
    words = text.split()
    capitals = sum(word[0].isupper() for word in words)
    return len(words) >= _FEWEST_TITLE_WORDS and capitals >= len(words) - 1 and not text.isupper()
