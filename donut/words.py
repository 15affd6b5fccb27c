"""Words, as the filters compare them."""

import re

# Scripts that put no spaces between words are compared a character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_COMMON = set(
    """a about after all also am an and any are as at b be because been before being but by can
    could d did didn do does doesn don for from get go going had has have he her here hers him his
    how i if in into is isn it its just let like ll m may me might more most much must my no not
    now of oh ok okay on one or our out person please re really s she should so some t than that
    the their them then there these they this those to too up us ve very want wants was we well
    were what when where which who why will with would yes you your""".split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def content_words(text: str) -> set[str]:
    return set(words(text)) - _COMMON
