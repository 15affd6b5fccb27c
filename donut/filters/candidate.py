"""A candidate rationale with all that is known of it, and a turn with its candidates."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Candidate:
    """`problem` is what is wrong with its form; only one with none has a rationale and scores.

    `similar` numbers the near-duplicates in its turn, and `rejected` is the filter that removed it.
    """

    text: str
    reasoning: str = ""
    rationale: list[dict[str, str]] | None = None
    problem: str | None = None
    critic: float | None = None
    helpfulness: float | None = None
    leak: bool | None = None
    similar: list[int] = field(default_factory=list)
    rejected: str | None = None

    @property
    def scores(self) -> dict[str, Any]:
        return {"critic": self.critic, "helpfulness": self.helpfulness, "leak": self.leak}


@dataclass
class Turn:
    """One line of a run's candidates.jsonl. `example` is the source's JSON object."""

    example: dict[str, Any]
    candidates: list[Candidate]

    @classmethod
    def from_line(cls, line: str | bytes) -> "Turn":
        record = json.loads(line)
        return cls(record["example"], [Candidate(**fields) for fields in record["candidates"]])

    def line(self) -> str:
        return json.dumps(self, default=vars, ensure_ascii=False)

    def kept(self) -> list[dict[str, Any]]:
        """An example for each candidate that no filter removed."""
        return [
            self.example | {"rationale": candidate.rationale, **candidate.scores}
            for candidate in self.candidates
            if not candidate.rejected
        ]
