"""How OpenAI-compatible servers differ: the settings that they refuse, and where thinking goes."""

import re
from collections.abc import Mapping
from typing import Any

from doctor import progress
from doctor.models.decoding import Sampling

# The statuses with which servers refuse a setting.
REFUSALS = (400, 403, 422, 500)
# What to send when a server rejects a setting: another name for it, or nothing.
SUBSTITUTES = {
    "max_tokens": "max_completion_tokens",
    "temperature": "",
    "top_p": "",
    "seed": "",
    "logprobs": "",
}
_UNSUPPORTED = re.compile(
    "unsupported|unknown|deprecated|cannot both|not (support|enabled|allowed|permitted)",
    re.IGNORECASE,
)
_ABOUT_N = re.compile(
    r"(?<![\w\\])(n|n_cmpl)\b|completion choice|multiple candidates", re.IGNORECASE
)
_LIMIT_OF_N = re.compile(r"(?:<=|at most|must be(?: exactly)?|equal to|only) (\d+)")


class Dialect:
    """The settings that a model takes, as learnt from its refusals."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._rejected: set[str] = set()
        self._most_choices: int | None = None

    def settings(self, sampling: Sampling, choices: int = 1) -> dict[str, Any]:
        settings: dict[str, Any] = {
            SUBSTITUTES[name] if name in self._rejected else name: value
            for name, value in vars(sampling).items()
            if value is not None and name != "stop"  # some servers reject it; callers cut the text
        }
        settings.pop("", None)
        choices = min(choices, self._most_choices or choices)
        return settings | ({"n": choices} if choices > 1 else {})  # some reject even n=1

    def adapt(self, complaint: str, sent: Mapping[str, Any]) -> bool:
        """Whether the complaint is about a setting that was sent, and now will not be."""
        if "n" in sent and (about := _ABOUT_N.search(complaint)):
            limit = _LIMIT_OF_N.search(complaint, about.end())
            most = int(limit[1]) if limit and 0 < int(limit[1]) < sent["n"] else sent["n"] // 2
            most = 1 if _UNSUPPORTED.search(complaint) and not limit else most
            if most < (self._most_choices or sent["n"]):
                self._most_choices = most
                progress.say(f"{self._name} rejects n={sent['n']}; asking for {most} at a time.")
            return True
        name = next(
            (name for name in sent if name in SUBSTITUTES and name in complaint.lower()), None
        )
        if not (name and _UNSUPPORTED.search(complaint)):
            return False
        if name not in self._rejected:
            self._rejected.add(name)
            instead = f"sending {SUBSTITUTES[name]}" if SUBSTITUTES[name] else "leaving it out"
            progress.say(f"{self._name} rejects {name}; {instead}.")
        return True


def without_thinking(content: str) -> str:
    """The answer after any `<think>` block. A reply that only mentions the tags is left whole."""
    text = content.strip()
    if text.startswith("<think>"):
        return text.partition("</think>")[2].strip()
    # Some templates open the block in the prompt.
    _, closed, answer = f"\n{text}".partition("\n</think>")
    return answer.strip() if closed and "<think>" not in text else text
