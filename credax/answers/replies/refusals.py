"""Replies that hold no answer: a missing value, a refusal, or the message of a failed call."""

import re
from functools import lru_cache

from credax.answers.replies.markers import find_marker
from credax.answers.words import vocabulary

# How R, pandas and spreadsheets write an empty cell. "Na" is sodium, and "None" may be a class.
MISSING = vocabulary("NA N/A n/a #N/A <NA> NaN nan NAN NaT null NULL - —")
# After "the answer is", these say that there is none.
NO_ANSWER = re.compile(
    r"""
    \(? (?: none\ of | unknown | unclear | undetermined | indeterminate | insufficient | uncertain
          | not\ (?:applicable|known|clear|possible|given|provided|available|listed|among|one\ of)
          | no\ (?:answer|idea) | it\ depends | there\ is\ not | neither )\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
# After "the answer is", these remark on the answer and do not give it.
COMMENT = re.compile(
    r"""
      (?: (?:in)?correct | right(?![\ -](?:tri)?angle) | wrong | valid | reasonable | unchanged
        | the\ same | clear | below | above )\b (?!\ (?!an?\b|as|and|because|since|for|in|the)\w)
    | (?: (?:consistent\ with|based\ on|as|in\ (?:the|terms)|one\ of|either|different\ from)
        | (?:rounded|given|provided|supported|confirmed|obtained|found|derived|calculated|expressed)
          \ (?:by|to|in|from|as|using)
        | (?:an?\ |the\ )? (?:whole\ number|integer$|following)
        | the\ (?:total\ )? (?:number|amount|value|sum|difference|product|result)\ (?:of|between)
      )\b
    | not\ (?:\W?[0-9A-Z]|\w++\ \w)             # "not 9" rules an answer out, and "not spam" is one
    """,
    re.VERBOSE,
)
# Anywhere in a sentence, these say that the question cannot be answered.
REFUSES = re.compile(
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
    (?:\W*+\w++){0,5}? \W*+                                         # within the first six words
    ( rate[\ _-]?limit(?:ed|[\ _]?(?:error|exceeded|reached)) | too\ many\ requests
    | exceeded\ your\ (?:current\ )?quota | quota\ exceeded | insufficient_quota
    | resource(?:\ has\ been\ |[\ _])exhausted | max(?:imum)?\ (?:retries|context\ length)
    | (?:request|connection|read|operation|api\ call)\ (?:timed\ out|timeout|failed)
    | connection\ (?:error|reset|refused|aborted) | context[\ _]length[\ _]exceeded
    | internal\ server\ error | bad\ gateway | gateway\ time-?out | something\ went\ wrong
    | (?:server|model|engine)\ is\ (?:currently\ )?(?:overloaded|busy) | server\ had\ an\ error
    | (?:invalid|incorrect|missing)[\ _]api[\ _]key | 40[013]\ (?:bad\ request|unauth|forbidden)
    | (?:response|content|prompt|request)\ (?:was\ )?(?:filtered|blocked)
    | service\ (?:temporarily\ )?unavailable
    | (?:failed\ to|could\ not)\ (?:generate|get)\ (?:an?\ )?response )
    | \W{0,2} ( timed?\ ?out | (?:no|empty)\ (?:response|reply) ) \W{0,2}$
    | [\[<(] ( invalid | empty | failed | blocked | no\ output ) [\]>)]$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_service_fault = lru_cache(maxsize=2**12)(_SERVICE_FAULT.match)  # short replies repeat
_OPENING_LENGTH = 300  # characters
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
      (?:\W*+$|[.!]\ )
    | (?:huh|what|pardon|which\ one)?\?++$
      # A question in return: "Could you rephrase that?"
    | (?:what|which|how|can|could|would|do|did|is|are)\b [^?]*? \b(?:you|your|I)\b [^?]*+ \?$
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
    | \.\ .*\b(?:is|was)\ (?-i:[A-Z])                           # "... The capital is Paris."
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_REFUSAL = 1000  # characters; a longer reply says something besides


def is_failed_call(text: str, question: str, wants_code: bool) -> bool:
    """Whether a text is an error message that was recorded in place of a reply.

    Args:
        text: The clean reply.
        question: One that asks about errors may have such a message for its answer.
        wants_code: Whether the answer is what a program gives, which may be an exception.
    """
    if wants_code and text[:1] in ("'", '"'):
        return False
    if fault := _service_fault(text[:_OPENING_LENGTH]):
        message = fault[fault.lastindex or 0].lower()
        is_asked_for = bool(_ASKS_ABOUT_SERVERS.search(question)) or message in question.lower()
    elif _ERROR_LABEL.match(text):
        is_asked_for = wants_code or bool(_ASKS_ABOUT_ERRORS.search(question))
    else:
        return False
    return not (is_asked_for or find_marker(text) or _REASONING.search(text))


def is_refusal(text: str) -> bool:
    """Whether a text gives up after any apology, and gives no answer all the same."""
    if len(text) > _LONGEST_REFUSAL:
        return False
    said = _APOLOGY.sub("", text, count=1)
    if not _GIVES_UP.match(said) or _ANSWERS_ANYWAY.search(said) or find_marker(text):
        return False
    return not (text.istitle() and len(text.split()) > 3)  # "Are You Being Served?"
