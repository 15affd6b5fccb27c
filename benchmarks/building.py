"""A dataset's two kinds of model work, against a plain transformers loop over the same tokens."""

import math
import time
from collections.abc import Sequence
from itertools import groupby

import torch

from benchmarks.measure import seconds, show
from doctor import critic, shipped
from doctor.cache import Cache
from doctor.examples import Example
from doctor.models.classifier import PairEncoder
from doctor.models.device import pick_dtype
from doctor.models.libraries import load_classifier
from doctor.models.weights import Weights
from doctor.rationale import Rationale
from donut.filters import DEFAULT_SCORER, form
from donut.filters.helpfulness import Case
from donut.filters.scoring import Scorers
from donut.run import RationaleSettings
from donut.teacher import TeacherSettings
from donut.teacher.local import LocalTeacher
from donut.teacher.opening import open_teacher
from donut.teacher.prompt import Prompt

CPU = torch.device("cpu")
TURNS_FOR_TRANSFORMERS = 2  # each takes over a minute


def generation(examples: Sequence[Example]) -> list[Case]:
    """Both models are loaded before the clock starts. Returns the candidates, for `scoring`."""
    settings = RationaleSettings()
    prompt = Prompt(settings)
    teacher = open_teacher(TeacherSettings(), "openvino", prompt.form, Cache(None))
    assert isinstance(teacher, LocalTeacher)
    template = teacher.model.template
    start = time.perf_counter()
    answered = list(teacher.answers(lambda: map(prompt.request, examples)))
    ours = (time.perf_counter() - start) / len(examples)
    written = teacher.budget.spent.output / len(examples)
    show("10 candidates", ours, "s", f"n={len(examples)}, {written:.0f} tokens a turn")

    plain = teacher.weights.to_torch(CPU, pick_dtype(CPU))
    few, written = examples[:TURNS_FOR_TRANSFORMERS], 0
    start = time.perf_counter()
    for example in few:
        tokens = torch.tensor([template.prompt(prompt.request(example).prompt, 3000)])
        options = {"do_sample": True, "temperature": 0.5, "top_k": 0, "max_new_tokens": 300}
        output = plain.generate(
            tokens, attention_mask=torch.ones_like(tokens), num_return_sequences=10, **options
        )
        written += (output[:, tokens.shape[1] :] != template.end_of_turn).sum().item() / len(few)
    taken = (time.perf_counter() - start) / len(few)
    note = f"{taken / ours:.1f}x ours, n={len(few)}, {written:.0f} tokens a turn"
    show("10 candidates, transformers", taken, "s", note)
    return [
        Case(example.dialogue, example.given_reply, Rationale.from_json(hops))
        for example, answers in zip(examples, answered, strict=True)
        for answer in answers
        if (hops := form.read(answer, settings).rationale)
    ]


@torch.inference_mode()
def scoring(cases: Sequence[Case]) -> None:
    scorers = Scorers(None, DEFAULT_SCORER, "openvino")
    helpfulness, judge = scorers.helpfulness, scorers.critic
    assert helpfulness and judge
    pairs = [(case.dialogue, case.rationale) for case in cases]
    turns = [list(turn) for _, turn in groupby(cases, lambda case: case.dialogue)]
    scorer = Weights.find(DEFAULT_SCORER).to_torch(CPU, pick_dtype(CPU))
    weights = Weights.find(shipped.CRITIC)
    classifier = weights.to_torch(CPU, pick_dtype(CPU), load_classifier)
    encoder = PairEncoder(weights.base, judge.manifest.settings["max_length"])

    def plain_helpfulness() -> list[float]:
        ratios = []
        for turn in turns:
            without, *given = (
                scorer(torch.tensor([p + r]), labels=torch.tensor([[-100] * len(p) + r])).loss
                for p, r in helpfulness.pairs(turn)
            )
            ratios += [math.exp(without - loss) for loss in given]
        return ratios

    def plain_critic() -> None:
        for pair in pairs:
            classifier(**encoder.padded([encoder.encode(critic.pair(*pair))]))

    _ = helpfulness.model, judge.classifier
    fast: list[float] = []
    exact: list[float] = []
    timings = {
        "helpfulness": (
            seconds(lambda: fast.extend(helpfulness.score(cases))),
            seconds(lambda: exact.extend(plain_helpfulness())),
        ),
        "critic": (seconds(lambda: list(judge.score(pairs))), seconds(plain_critic)),
    }
    timings["both"] = (sum(t[0] for t in timings.values()), sum(t[1] for t in timings.values()))
    for name, (ours, plain) in timings.items():
        note = f"transformers {plain / len(turns):.2f} s, {plain / ours:.1f}x; n={len(turns)}"
        show(f"scoring a turn, {name}", ours / len(turns), "s", note)
    difference = sum(abs(a - b) for a, b in zip(fast, exact, strict=True)) / len(fast)
    show("helpfulness, mean difference from transformers", difference, "", f"n={len(fast)}")
