"""Building blocks for decoding rules; `yield from` strings them together."""

from collections.abc import Callable, Generator, Sequence

from doctor.examples import letters
from doctor.models.decoding import Allowed, Finish, Rule
from doctor.models.template import Template

# None of 3,334 model-labelled rationales says ten tokens in a row twice; five say eight.
LONGEST_REPEAT = 9


def force(tokens: Sequence[int]) -> Generator[Allowed, int, None]:
    for token in tokens:
        yield (token,)


def choose(options: dict[str, list[int]]) -> Generator[Allowed, int, str]:
    """Write one of some options, none a prefix of another, and return its name."""
    depth = 0
    while len(options) > 1:
        token = yield tuple({tokens[depth]: None for tokens in options.values()})
        options = {name: tokens for name, tokens in options.items() if tokens[depth] == token}
        depth += 1
    ((name, tokens),) = options.items()
    yield from force(tokens[depth:])
    return name


def free_text(
    template: Template, most_tokens: int, complete: Callable[[str], bool] | None = None
) -> Rule:
    """Any text but none, until the model ends its turn or `complete` accepts what is written."""
    ends = (template.end_of_turn, template.tokenizer.eos_token_id)
    written: list[int] = []

    def allowed(token: int) -> bool:
        return bool(template.decode(written).strip()) if token in ends else template.is_text(token)

    while len(written) < most_tokens:
        written.append((yield allowed))
        if written[-1] in ends or (complete and complete(template.decode(written))):
            return Finish.STOP
    return Finish.LENGTH


def one_line(template: Template, most_tokens: int) -> Rule:
    return free_text(template, most_tokens, lambda text: "\n" in text.lstrip())


class FreshLines:
    """Writes lines that each hold words, and repeat neither a line nor a long phrase."""

    def __init__(self, template: Template, most_tokens: int) -> None:
        self._template = template
        self._most_tokens = most_tokens
        self._newline = template.encode("\n")
        self._lines = {""}
        self._phrases: set[tuple[int, ...]] = set()

    def line(self, may_end_turn: bool = False) -> Generator[Allowed, int, None]:
        written: list[int] = []
        ends = (self._newline[0], self._template.end_of_turn) if may_end_turn else self._newline[:1]

        def allowed(token: int) -> bool:
            if token in ends:
                return self._gist(written) not in self._lines
            if not self._template.is_text(token) or "\n" in self._template.decode([token]):
                return False
            if (
                len(written) + 1 == self._most_tokens
            ):  # the line will end here, so it must be able to
                return self._gist([*written, token]) not in self._lines
            return (*written[-LONGEST_REPEAT:], token) not in self._phrases

        while len(written) < self._most_tokens:
            if (token := (yield allowed)) in ends:
                yield from force(self._newline[1:])
                break
            written.append(token)
            if len(written) > LONGEST_REPEAT:
                self._phrases.add(tuple(written[-LONGEST_REPEAT - 1 :]))
        else:
            yield from force(self._newline)
        self._lines.add(self._gist(written))

    def _gist(self, tokens: list[int]) -> str:
        return letters(self._template.decode(tokens))
