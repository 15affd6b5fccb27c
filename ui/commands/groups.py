"""Groups of options that reach a command as one settings object, whose fields give the defaults."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias, get_args

import typer

Command: TypeAlias = Callable[..., None]


@dataclass(frozen=True)
class Group:
    """`options` has the annotation of each field of `kind` that users may set.

    A field in `parsers` is None unless it is given, and is then parsed.
    """

    kind: type
    options: Mapping[str, Any]
    parsers: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)

    def parameters(self) -> dict[str, inspect.Parameter]:
        defaults = self.kind()
        return {
            name: inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None if name in self.parsers else getattr(defaults, name),
                annotation=annotation,
            )
            for name, annotation in self.options.items()
        }

    def settings(self, given: Mapping[str, Any]) -> Any:
        plain = {name: given[name] for name in self.options if name not in self.parsers}
        parsed = {name: parse(given[name]) for name, parse in self.parsers.items() if given[name]}
        return self.kind(**plain, **parsed)


def grouped(command: Command) -> Command:
    """Show typer each `Annotated[Settings, GROUP]` parameter as the options that it is made of.

    Groups may share an option, such as `--seed`.
    """
    groups: dict[str, Group] = {}
    shown: dict[str, inspect.Parameter] = {}
    own = inspect.signature(command).parameters
    for name, parameter in own.items():
        if isinstance(group := (get_args(parameter.annotation) or [None])[-1], Group):
            groups[name] = group
            shown = shown | group.parameters() | shown
        else:
            shown[name] = parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        command(**{n: groups[n].settings(given) if n in groups else given[n] for n in own})

    wrapper.__signature__ = inspect.Signature(list(shown.values()))  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in shown.items()}
    return wrapper


def panel(title: str) -> Callable[..., Any]:
    """Makes annotations for options that `--help` lists under one title."""

    def option(kind: Any, text: str, **checks: Any) -> Any:
        return Annotated[kind, typer.Option(help=text, rich_help_panel=title, **checks)]

    return option
