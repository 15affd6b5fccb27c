"""One JSON object or parquet row: an example, or a whole dialogue in one of the usual forms."""

from collections.abc import Mapping
from typing import Any

from doctor import subquestions
from doctor.dialogue import SYSTEM_ROLES, TOOL_ROLES, text_of
from doctor.errors import DoctorError
from doctor.examples import Example, split_of
from donut.sources import transcripts
from donut.sources.conversation import Conversation, Skipped, alternating, conversation
from donut.sources.tables import HEADINGS

TURN_LISTS = ("turns", "messages", "conversations", "conversation", "dialogue", "dialog")
_SILENT_ROLES = (*TOOL_ROLES, "function_call", "observation")
# These describe one reply, so they cannot be handed on to every turn of a dialogue.
_OF_ONE_TURN = set(Example.model_fields) - {"system"}


def read_record(
    record: Any, place: str, source: str, number: int, mapping: Mapping[str, str]
) -> Example | Conversation | Skipped:
    if isinstance(record, list):
        record = {"turns": record}
    if not isinstance(record, dict):
        raise DoctorError(f"{place} is neither a JSON object nor a list of turns.")
    fields = ", ".join(map(str, record))
    if absent := [column for column in mapping.values() if column not in record]:
        raise DoctorError(f"{place} has no `{absent[0]}`, which --columns names; it has {fields}.")
    if any(record[column] is None for column in mapping.values()):
        return Skipped("a mapped column is empty")
    others = {name: value for name, value in record.items() if name not in mapping.values()}
    record = others | {role: record[column] for role, column in mapping.items()}
    listed = next((name for name in TURN_LISTS if isinstance(record.get(name), list)), None)
    if listed and not isinstance(record.get("context"), list) and "context" not in mapping:
        return _dialogue(record, listed, place, source, number)
    if "context" in record:
        return _from_text(record, place) if mapping else Example.parse(record, place)
    raise DoctorError(
        f"{place} has none of `context`, `turns`, `messages` and `conversations`, but {fields}. "
        "Name yours with --columns, as in context=history,reply=response,rationale=thought."
    )


def _dialogue(
    record: dict[str, Any], listed: str, place: str, source: str, number: int
) -> Conversation | Skipped:
    items = record[listed]
    try:
        if all(isinstance(item, str) for item in items):
            named = record.get("speakers")
            spoken = list(zip(map(str, named), items, strict=True)) if named else alternating(items)
        else:
            spoken = [_turn(item) for item in items if not item.get("tool_calls")]
    except (TypeError, KeyError, AttributeError, ValueError, StopIteration):
        raise DoctorError(
            f"{place}: `{listed}` must hold strings (as many as `speakers`, if given), or objects "
            "with a speaker and words, such as `role` and `content`."
        ) from None
    fields = {k: v for k, v in record.items() if k not in (listed, "speakers", *_OF_ONE_TURN)}
    if system := "\n\n".join(text for who, text in spoken if who.casefold() in SYSTEM_ROLES):
        fields["system"] = system
    said = [turn for turn in spoken if turn[0].casefold() not in (*SYSTEM_ROLES, *_SILENT_ROLES)]
    name = record.get("id")
    return conversation(source, split_of(name), str(number if name is None else name), said, fields)


def _turn(item: Mapping[str, Any]) -> tuple[str, str]:
    who = next(item[key] for key in HEADINGS["speaker"] if item.get(key) is not None)
    words = next(item[key] for key in HEADINGS["text"] if key in item)
    return str(who), text_of({"content": words})


def _from_text(record: dict[str, Any], place: str) -> Example | Skipped:
    """Mapped columns may hold the paper's text: `A:` and `B:` lines, and `Subquestion` lines."""
    context, swap = record["context"], False
    if isinstance(context, str):
        lines = context.splitlines()
    else:
        tagged = isinstance(context, list) and all(str(t)[:2] in ("A:", "B:") for t in context)
        lines = context if tagged else []
    if spoken := transcripts.spoken((f"{place}, `context`,", line) for line in lines):
        found = conversation("", "", "", spoken)
        if isinstance(found, Skipped) and len(found.turns) > 1:
            return found
        record["context"] = found.turns
        swap = spoken[-1][0] in ("B", "Person B")  # our Person A is whoever spoke last
        if isinstance(record.get("reply"), str):
            record["reply"] = record["reply"].removeprefix("A:" if swap else "B:").strip()
    if isinstance(record.get("rationale"), str):
        if (rationale := subquestions.parse(record["rationale"], None)) is None:
            return Skipped("the rationale is not in `Subquestion` lines")
        record["rationale"] = (rationale.swapped() if swap else rationale).to_json()
    return Example.parse(record, place)
