"""Restores natural spacing to the corpora's text, DailyDialog's above all."""

import re

_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u3002\u3001\uff0c\uff1f", "''\"\".,,?")
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?i)(?<=\w) ?' ?(s|t|m|d|re|ve|ll|clock|am)\b", lambda m: f"'{m[1].lower()}"),
        (r"(?<=s) ' (?=\w)(?![^']* ')", "' "),
        (r"(?<![\w'])([A-Za-z]) \. (?=[A-Za-z](?: ?[.?,]|$))", r"\1."),  # a . m .
        (r"(?<=\d) ([.:]) (?=\d\d\b)|(?<=\d) (,) (?=\d{3}\b)", r"\1\2"),
        (r" +(?=[.,!?;:%)\]](?!\d))", ""),
        (r"(?<=[$£¥€]) (?=\d)|(?<=[(\[]) ", ""),
        (r"(?<=[A-Za-z]) / (?=[A-Za-z])", "/"),
        (r"(?<=[a-z]{2}[.!?])(?=[A-Z])|(?<=[a-z]{2},)(?=[A-Za-z])", " "),  # far.Can
        (r'" ?([^"]*?) ?"', r'"\1"'),
    )
]


def natural(text: str) -> str:
    text = " ".join(text.translate(_MARKS).split())
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text
