"""A triple run, opened for the viewer."""

from collections import Counter
from pathlib import Path

from doctor.triples import LEAD_INS
from donut.atomic import Cut
from donut.atomic.graph import Query, queries_of
from donut.filters.selection import KEPT, funnel
from donut.run.browsing import Cuts, Dial, Entry, Funnel, Group, View
from donut.run.folder import TripleRecord


class TripleView(View):
    filter_command = "donut atomic train --out student"

    def __init__(self, run: Path) -> None:
        self._record = TripleRecord.read(run)
        super().__init__(run)
        scores = (row.p_valid_model for query in queries_of(run) for row in query.rows)
        self._scores = [score for score in scores if score is not None]
        cut = self._record.cuts.get(Cut.STRICT, 0)
        self.dials = (
            [Dial("min_valid", "Critic", cut, 1, 0.001, self._scores)] if self._scores else []
        )

    def funnel(self, cuts: Cuts) -> Funnel:
        counts = Counter(self._record.counts)
        counts["critic"] = sum(score < cuts["min_valid"] for score in self._scores)
        counts[KEPT] -= counts["critic"]
        return funnel(counts, (why for why in counts if why != KEPT))

    def _group(self, line: bytes, cuts: Cuts) -> Group:
        query = Query.model_validate_json(line)
        entries = []
        for inference in query.inferences:
            if (row := inference.row) is None:
                entries.append(Entry(inference.text, {}, inference.rejected))
            else:
                low = row.p_valid_model is not None and row.p_valid_model < cuts["min_valid"]
                scores = {"critic": row.p_valid_model, "likelihood": row.likelihood}
                entries.append(Entry(row.tail, scores, "critic" if low else None))
        lines = [("Event", query.head), (query.relation, f"{LEAD_INS[query.relation]} …")]
        return Group(query.head, lines, entries)
