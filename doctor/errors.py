"""The errors that a user can cause, each with a message that is fit to show as it is."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class DoctorError(Exception):
    """Bad input or a bad setting. The message names the cause and what to do next."""


def first_problem(error: "ValidationError") -> str:
    """The first thing that pydantic objected to, as `field: reason`."""
    problem = error.errors(include_url=False)[0]
    field = ".".join(str(part) for part in problem["loc"])
    reason = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {reason}" if field else reason


def last_line(error: object) -> str:
    """The end of a library's long message, which is where the cause usually stands."""
    return str(error).strip().rpartition("\n")[2].strip().rstrip(".")
