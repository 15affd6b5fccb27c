from itertools import count

import pytest
import torch

from doctor.format import Format
from doctor.models import batches, device
from doctor.models.decoding import Generation
from doctor.models.libraries import load_template
from doctor.models.rules import free_text
from doctor.models.torch_model import TorchModel
from doctor.models.weights import Weights
from tests.support import tiny

PROMPTS = [[5, 60, 70], list(range(100, 140)), [9], list(range(300, 317))]
TEXTS = [[11, 12, 13], [14], list(range(20, 29)), [30, 31]]
CUDA = pytest.param(
    "cuda",
    marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")],
)


def load(folder, place="cpu"):
    return TorchModel(
        Weights("tiny", folder), load_template(folder), torch.device(place), torch.float32
    )


@pytest.fixture(scope="module", params=["llama", "mistral", "gpt2", "opt", "bloom", "mamba", "t5"])
def folder(request, tmp_path_factory):
    spread = {} if request.param in ("opt", "t5") else {"initializer_range": 0.3}
    return tiny.save_model(tmp_path_factory.mktemp(request.param), request.param, **spread)


@pytest.mark.parametrize("place", ["cpu", CUDA])
def test_a_batch_writes_what_each_prompt_does_alone(folder, place):
    model = load(folder, place)

    def jobs():
        rules = [free_text(model.template, 9), Format(model.template).rationale_rule()]
        rules += [free_text(model.template, 3), free_text(model.template, 12)]
        return list(map(Generation, PROMPTS, rules))

    assert list(model.generate(jobs())) == [list(model.stream(job))[-1] for job in jobs()]


def test_generation_is_transformers_own_greedy_text(folder):
    model = load(folder)
    job = Generation(PROMPTS[1], free_text(model.template, 10))
    list(model.generate([job]))
    banned = [t for t in range(1008) if not model.template.is_text(t)]
    expected = model.module.generate(
        torch.tensor([PROMPTS[1]]), max_new_tokens=10, do_sample=False, suppress_tokens=banned
    )
    assert job.written == expected[0, -10:].tolist()


def test_batched_scores_are_transformers_own_loss(folder):
    model = load(folder)
    for prompt, text, scores in zip(
        PROMPTS, TEXTS, model.score(zip(PROMPTS, TEXTS, strict=True)), strict=True
    ):
        inputs, labels = (
            (prompt, text)
            if model.is_encoder_decoder
            else (prompt + text, [-100] * len(prompt) + text)
        )
        loss = model.module(input_ids=torch.tensor([inputs]), labels=torch.tensor([labels])).loss
        assert -sum(scores) / len(text) == pytest.approx(loss.item(), abs=1e-3)


def test_batches_are_capped_and_only_scored_positions_get_logits(base):
    model = load(base)
    rows, positions = [], []
    model.module.get_input_embeddings().register_forward_hook(lambda _, i, o: rows.append(len(o)))
    model.module.lm_head.register_forward_hook(lambda _, i, o: positions.append(o.shape[1]))
    assert len(list(model.score([(PROMPTS[0], TEXTS[0])] * 150))) == 150
    assert max(rows) == batches.CAPS.rows
    assert sum(positions) == 150 * len(TEXTS[0])


@pytest.mark.parametrize("place", ["cpu", CUDA])
def test_prompts_that_open_alike_score_as_they_do_alone(folder, place):
    model = load(folder, place)
    pairs = [(PROMPTS[n] + text, TEXTS[2]) for n in (1, 3) for text in ([], *TEXTS)]
    pairs.append((PROMPTS[2], TEXTS[0]))
    for pair, scores in zip(pairs, list(model.score(pairs)), strict=True):
        assert scores == pytest.approx(next(model.score([pair])), abs=1e-3)


def test_a_shared_opening_is_read_once(base):
    model, tokens = load(base), []
    embeddings = model.module.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, inputs, output: tokens.append(inputs[0].numel()))
    list(model.score((PROMPTS[1] + [n], [7]) for n in range(10)))
    assert tokens == [40, 10]


def test_a_batch_is_halved_when_memory_runs_out_and_loses_nothing(base):
    model, passes = load(base), count()

    def written():
        return list(model.generate(Generation(p, free_text(model.template, 8)) for p in PROMPTS))

    def run_out(module, inputs):
        if next(passes) > 3 and len(inputs[0]) > 1:
            raise torch.OutOfMemoryError

    expected = written()
    model.module.get_input_embeddings().register_forward_pre_hook(run_out)
    assert written() == expected


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_gets_bfloat16_only_if_it_computes_in_it(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert device.pick_dtype(torch.device("cpu")) == dtype


@pytest.mark.parametrize(("cuda", "mps", "picked"), [(1, 1, "cuda"), (0, 1, "mps"), (0, 0, "cpu")])
def test_the_best_device_is_picked(monkeypatch, cuda, mps, picked):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert device.pick_device().type == picked
