"""`doctor chat --terminal`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rich.columns import Columns
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from agent import Agent, Sampling
from agent.transcript import Exchange, answer, retries, to_examples
from doctor import progress
from doctor.errors import DoctorError
from doctor.files import read_lines
from doctor.models.decoding import DEFAULT_SAMPLING
from ui.display import reply_text, thought_text

HELP = """\
/retry  another answer          /edit TEXT    replace your last message
/new    start again             /system TEXT  set the system prompt
/quit   leave (or Ctrl-D)       /save FILE    write the chat as examples
/reasoning on|off|compare       Ctrl-C        stop an answer"""
MODES = ("on", "off", "compare")


class TerminalChat:
    def __init__(self, agent: Agent, system: str, seed: int | None) -> None:
        self.agent = agent
        self.system = system
        self.mode = "on"
        self.exchanges: list[Exchange] = []
        self.console = Console(highlight=False, markup=False, emoji=False)
        self._retries = retries(seed)

    def run(self) -> None:
        for line in self._lines():
            if line.strip() == "/quit":
                return
            try:
                self._handle(line.strip())
            except DoctorError as error:
                progress.say(f"Error: {error}")

    def _lines(self) -> Iterator[str]:
        if not sys.stdin.isatty():
            yield from read_lines("-")
            return
        with suppress(ImportError):
            import readline  # noqa: F401  (gives `input` line editing, where the platform has it)
        self.console.print(HELP, style="dim")
        with suppress(EOFError, KeyboardInterrupt):
            while True:
                yield input("\nYou: ")

    def _handle(self, line: str) -> None:
        command, _, argument = line.partition(" ")
        if command in ("/retry", "/edit") and not self.exchanges:
            raise DoctorError("There is no message yet.")
        if command == "/retry":
            self._answer(self.exchanges[:-1], self.exchanges[-1].message, next(self._retries))
        elif command == "/edit":
            self._answer(self.exchanges[:-1], argument)
        elif command == "/new":
            self.exchanges = []
        elif command == "/system":
            self.system = argument
        elif command == "/reasoning" and argument in MODES:
            self.mode = argument
        elif command == "/save" and argument:
            self._save(Path(argument).expanduser())
        elif command.startswith("/") and command[1:].isalpha():
            progress.say(HELP)
        else:
            self._answer(self.exchanges, line)

    def _answer(
        self, earlier: list[Exchange], message: str, sampling: Sampling = DEFAULT_SAMPLING
    ) -> None:
        sides = {"on": [True], "off": [False], "compare": [True, False]}[self.mode]
        shown: dict[bool, Exchange] = {}
        with suppress(KeyboardInterrupt), Live(console=self.console) as live:
            for side in sides:
                for exchange in answer(self.agent, earlier, message, self.system, side, sampling):
                    shown[side] = exchange
                    self.exchanges = [*earlier, shown[sides[0]]]
                    live.update(self._drawn(list(shown.values())))
        if not self.console.is_terminal:
            self.console.line()

    def _drawn(self, exchanges: list[Exchange]) -> RenderableType:
        if self.mode != "compare":
            return _thought_and_reply(exchanges[0])
        titles = ("With reasoning", "Without reasoning")
        width = self.console.width // 2 - 1
        return Columns(
            Panel(_thought_and_reply(exchange), title=title, width=width)
            for exchange, title in zip(exchanges, titles, strict=False)
        )

    def _save(self, path: Path) -> None:
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(to_examples(self.exchanges, self.system))
        except OSError as error:
            raise DoctorError(f"Cannot write {path}: {error.strerror}.") from None
        progress.say(f"Saved {path}")


def _thought_and_reply(exchange: Exchange) -> RenderableType:
    reply = Text(reply_text(exchange))
    if exchange.rationale is None:
        return reply
    return Group(Panel(Text(thought_text(exchange)), title="Reasoning", style="dim"), reply)
