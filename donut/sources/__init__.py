"""Sources: corpora by name, the sample chats and users' files, all as examples."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reading:
    """What to take from the sources. `donut show --help` explains each field."""

    split: str | None = None
    limit: int | None = None
    dialogues: int | None = None
    one_turn: bool = False
    keep_overlap: bool = False
    columns: dict[str, str] = field(default_factory=dict)
    rationales: str | None = None
    seed: int = 0
