"""Responders: opens any kind of model that can write the reply."""

import hashlib
import inspect
import pkgutil
import re
import runpy
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from doctor.chat import Chat, LocalChat, Turn
from doctor.cosmo import CosmoChat, is_cosmo
from doctor.dialogue import Message
from doctor.errors import DoctorError
from doctor.models.decoding import DEFAULT_SAMPLING, Completion, Finish, Sampling
from doctor.models.loading import EngineChoice, load_model
from doctor.models.weights import Weights
from doctor.notes import DEFAULT_NOTES, Notes
from doctor.reasoners.tuned import TunedChat

ReplyFunction: TypeAlias = Callable[[list[Message]], str | Iterable[str]]
ResponderSource: TypeAlias = str | Path | ReplyFunction | Chat


class FunctionChat(Chat):
    """A function from OpenAI-style messages to the reply, whole or in pieces."""

    def __init__(self, function: ReplyFunction, notes: Notes = DEFAULT_NOTES) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        file = Path(function.__code__.co_filename) if inspect.isfunction(function) else None
        code = file.read_bytes() if file and file.is_file() else repr(function).encode()
        super().__init__(name, f"{name} {hashlib.sha256(code).hexdigest()}", notes)
        self._function = function

    def stream(
        self, turn: Turn, sampling: Sampling = DEFAULT_SAMPLING
    ) -> Generator[Completion, None, None]:
        result = self._function(self.messages(turn))
        text = ""
        for piece in result if isinstance(result, Iterator | list) else [result]:
            if not isinstance(piece, str):
                kind = type(piece).__name__
                raise DoctorError(f"{self.name} must return or yield str, not {kind}.")
            yield Completion(text := text + piece)
        yield Completion(text, Finish.STOP)


def load_responder(
    source: ResponderSource,
    base_url: str | None = None,
    engine: str = EngineChoice.AUTO,
    notes: Notes = DEFAULT_NOTES,
    key_variable: str = "OPENAI_API_KEY",
) -> Chat:
    """A hub name or folder, a model on `base_url`, a function, or `file.py:function`."""
    if isinstance(source, Chat):
        return source
    if callable(source):
        return FunctionChat(source, notes)
    if base_url:
        from doctor.remote import RemoteChat, Server

        return RemoteChat(str(source), Server(base_url, key_variable), notes)
    if not Path(source).exists() and re.fullmatch(r"(.+\.py|[\w.]+):[^\W\d]\w*", str(source)):
        return FunctionChat(_find_function(str(source)), notes)
    return load_local(Weights.find(source), engine, notes)


def load_local(weights: Weights, engine: str, notes: Notes) -> LocalChat:
    if weights.manifest and not weights.manifest.replies:
        raise DoctorError(f"{weights.name} was trained without --reply, so it cannot respond.")
    model = load_model(weights, engine)
    if weights.manifest:
        return TunedChat(model, weights, weights.manifest)
    kind = CosmoChat if is_cosmo(weights.name, model) else LocalChat
    return kind(model, weights.name, weights.sha256, notes)


def _find_function(name: str) -> ReplyFunction:
    place, _, attribute = name.rpartition(":")
    is_file = place.endswith(".py")
    # Last on the path, so that the user's own agent.py or ui.py does not hide our packages.
    sys.path.append(str(Path(place).resolve().parent if is_file else Path.cwd()))
    try:
        found = runpy.run_path(place).get(attribute) if is_file else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, FileNotFoundError) as error:
        raise DoctorError(
            f"Cannot load the responder {name}: {error} (for a model on a server, add --base-url)."
        ) from None
    if not callable(found):
        raise DoctorError(f"{place} has no function named {attribute}.")
    function: ReplyFunction = found
    return function
