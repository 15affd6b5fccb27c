"""Turns messages into a model's prompt tokens, so that what people type stays text."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jinja2 import TemplateError

from doctor.dialogue import Dialogue, Message
from doctor.models.window import MOST_CHARACTERS_A_TOKEN, fit

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

ZERO_WIDTH_SPACE = "\u200b"
SPEAKERS = {"system": "System", "user": "User", "assistant": "Assistant"}


class Template:
    """A tokenizer with its chat template or, if it has none, `User:` and `Assistant:` lines."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self.tokenizer = tokenizer
        self.is_chat = bool(tokenizer.chat_template)
        self.controls = {
            token: added.content
            for token, added in tokenizer.added_tokens_decoder.items()
            if added.special or added.content.startswith(("<", "["))
        }
        starts = (f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in self.controls.values())
        self._control_start = re.compile("|".join(starts) or "(?!)")
        self._takes_system = not self.is_chat or self._shows_system_message()
        self._size = len(tokenizer)
        self._anchor = self._encode("\n")
        # What plain text, which has no template, must begin with.
        self.opening = [t for t in tokenizer.encode("") if t == tokenizer.bos_token_id][:1]
        self.end_of_turn = self._find_end_of_turn()

    def encode(self, text: str) -> list[int]:
        """Tokens for text that continues other text, with no control token among them."""
        text = self.escape(text)
        # SentencePiece puts a space before whatever it is given, unless something precedes it.
        anchored = self._encode("\n" + text)
        if anchored[: len(self._anchor)] == self._anchor:
            return anchored[len(self._anchor) :]
        return self._encode(text)

    def encode_whole(self, text: str) -> list[int]:
        """Tokens for a whole input, with the tokenizer's own opening and closing tokens."""
        return list(self.tokenizer.encode(text, verbose=False))

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of tokens that continue other text; the inverse of `encode`."""
        text = self.tokenizer.decode(
            [*self._anchor, *tokens], skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return str(text).removeprefix(" ").removeprefix("\n")

    def prompt(self, dialogue: Dialogue, budget: int) -> list[int]:
        """At most `budget` tokens that end where Person B speaks. The oldest turns go first."""
        return fit(dialogue, budget, lambda recent: self._tokens(recent.messages()))

    def clip(self, text: str, budget: int) -> str:
        """The text, without its middle if it is longer than `budget` tokens."""
        half = budget // 2
        enough = budget * MOST_CHARACTERS_A_TOKEN
        if len(text) <= enough and len(self.encode(text)) <= budget:
            return text
        start, end = self.encode(text[:enough])[:half], self.encode(text[-enough:])[-half:]
        return f"{self.decode(start)} [...] {self.decode(end)}"

    def is_text(self, token: int) -> bool:
        """False for control tokens, and for the padding rows of a model's output layer."""
        return token < self._size and token not in self.controls

    def _tokens(self, messages: list[Message]) -> list[int]:
        messages = [{**m, "content": self.escape(m["content"])} for m in messages]
        if not self.is_chat:
            lines = [f"{SPEAKERS[m['role']]}: {' '.join(m['content'].split())}" for m in messages]
            return self.opening + self._encode("\n".join([*lines, "Assistant:"]))
        if messages[0]["role"] == "system" and not self._takes_system:
            system, first, *rest = messages
            messages = [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]
        return self._encode(self._render(messages, ask=True))

    def escape(self, text: str) -> str:
        """The same text to a reader, but with nothing that tokenises as a control token."""
        return self._control_start.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text)

    def _encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _render(self, messages: list[Message], ask: bool) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=ask, enable_thinking=False
            )
        )

    def _shows_system_message(self) -> bool:
        try:
            return "SYSTEM?" in self._render(Dialogue(("Hi",), "SYSTEM?").messages(), ask=True)
        except TemplateError:
            return False

    def _find_end_of_turn(self) -> int:
        """The control token that closes the assistant's turn, which is not always the EOS."""
        closing: list[int] = []
        if self.is_chat:
            chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "REPLY?"}]
            closing = self._encode(self._render(chat, ask=False).partition("REPLY?")[2])
        return int(next((t for t in closing if t in self.controls), self.tokenizer.eos_token_id))
