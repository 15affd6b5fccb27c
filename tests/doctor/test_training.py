import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from huggingface_hub import ModelCard
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file

from doctor import Doctor, DoctorError
from doctor.examples import Example
from doctor.format import TrainingExample
from doctor.manifest import Manifest
from doctor.models.weights import Weights
from doctor.shipped import sample_chats
from doctor.training import int8, language, lora, mix
from doctor.training.run import hold_out, train
from doctor.training.settings import TrainSettings
from tests.support import cli, tiny
from tests.support.servers import free_port

CHATS = sample_chats(8)
CORPUS = [chat.model_copy(update={"id": f"dream/train/{n}/1"}) for n, chat in enumerate(CHATS)]


@pytest.fixture
def settings(base):
    return TrainSettings(base=str(base), learning_rate=0.01, batch_size=2)


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


def test_plain_peft_opens_the_folder_and_only_lora_weights_moved(adapter, base):
    model = AutoPeftModelForCausalLM.from_pretrained(adapter)
    assert all(weight.any() for name, weight in model.named_parameters() if "lora_B" in name)
    assert all("lora_" in name for name in weights(adapter))
    assert sorted(path.name for path in adapter.iterdir()) == [
        "README.md", "adapter_config.json", "adapter_model.safetensors", "doctor.json",
    ]  # fmt: skip


def test_the_validation_loss_is_reported_and_is_the_saved_adapters(settings, tmp_path, capsys):
    manifest = train(CHATS, tmp_path, replace(settings, epochs=3), validation=CHATS[:1])
    reported = [
        float(line.split()[-1])
        for line in capsys.readouterr().err.splitlines()
        if "validation loss" in line
    ]
    assert reported[-1] < reported[0]
    reasoner = Doctor.load(tmp_path, engine="transformers").reasoner
    row = mix.encode(CHATS[0], reasoner.chat.format, settings)
    (scores,) = reasoner.model.score([(row.prompt, row.target)])
    assert manifest.validation_loss == pytest.approx(-sum(scores) / len(scores), abs=0.02)


def test_replies_are_learnt_from_the_named_source_only_and_a_share_without_reasoning(settings):
    fmt = tiny.text_format()
    options = replace(settings, reply=True, reply_source=("chats",), direct_share=0.25)
    rows = mix.training_rows(CHATS + CORPUS, fmt, options)
    assert [row.target[-1] == fmt.template.end_of_turn for row in rows] == [True] * 8 + [
        False
    ] * 8 + [True] * 2
    assert ["Reasoning: off" in fmt.template.decode(row.prompt) for row in rows] == [False] * 16 + [
        True
    ] * 2


def test_an_end_token_that_also_pads_is_still_learnt():
    batch = language.collate([TrainingExample([7, 0], [8, 0]), TrainingExample([7], [0])])
    assert batch["labels"].tolist() == [[-100, -100, 8, 0], [-100, 0, -100, -100]]
    assert batch["attention_mask"].tolist() == [[1, 1, 1, 1], [1, 1, 0, 0]]


@pytest.mark.parametrize("in_8_bits", [False, True])
def test_a_killed_run_resumes_to_the_same_weights(settings, tmp_path, monkeypatch, in_8_bits):
    if in_8_bits:
        monkeypatch.setattr(int8, "FEWEST_CHANNELS", 1)
    train(CHATS, tmp_path / "whole", settings)
    monkeypatch.setattr(lora, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    losses, compute_loss = [], language._TargetTrainer.compute_loss

    def dying(*args, **kwargs):
        losses.append(compute_loss(*args, **kwargs))
        if len(losses) == 7:
            raise KeyboardInterrupt
        return losses[-1]

    monkeypatch.setattr(language._TargetTrainer, "compute_loss", dying)
    out = tmp_path / "killed"
    with pytest.raises(KeyboardInterrupt):
        train(CHATS, out, settings)
    (out / "checkpoints/checkpoint-3/trainer_state.json").write_text("{")  # cut off by the kill
    with pytest.raises(DoctorError, match="unfinished run"):
        Doctor.load(out)
    train(CHATS, out, settings)
    assert len(losses) == 7 + 4  # two steps were kept
    torch.testing.assert_close(weights(out), weights(tmp_path / "whole"))


def test_training_goes_on_from_an_adapter_with_its_base_and_its_terms(adapter, base, tmp_path):
    still = TrainSettings(learning_rate=0, rank=4, reply_source=("dream",))
    manifest = train(CORPUS, tmp_path / "next", still, start=Weights.find(adapter))
    torch.testing.assert_close(weights(tmp_path / "next"), weights(adapter))
    earlier = Manifest.read(adapter)
    assert manifest.examples == earlier.examples | {"dream": 8}
    assert (manifest.base, manifest.settings["rank"]) == (earlier.base, earlier.settings["rank"])
    with pytest.raises(DoctorError, match="only from a reasoner"):
        train(CHATS, tmp_path / "none", still, start=Weights.find(base))
    with pytest.raises(DoctorError, match="would unlearn that; add --reply"):
        train(CHATS, tmp_path / "none", TrainSettings(), start=Weights.find(adapter))


def test_other_work_in_the_folder_is_never_overwritten(settings, tmp_path):
    train(CHATS, out := tmp_path / "out", settings)
    before = (out / "adapter_model.safetensors").stat().st_mtime_ns
    train(CHATS, out, settings)
    with pytest.raises(DoctorError, match="another --rank"):
        train(CHATS, out, replace(settings, rank=4))
    with pytest.raises(DoctorError, match="other data"):
        train(CHATS[1:], out, settings)
    with pytest.raises(DoctorError, match="not a training run"):
        train(CHATS, tmp_path, settings)
    assert (out / "adapter_model.safetensors").stat().st_mtime_ns == before


def test_qlora_trains_on_four_bit_weights(settings, tmp_path, monkeypatch):
    models, adapt = [], lora.get_peft_model
    monkeypatch.setattr(lora, "get_peft_model", lambda m, c: models.append(m) or adapt(m, c))
    train(CHATS, tmp_path, replace(settings, qlora=True))
    assert type(models[0].model.layers[0].mlp.up_proj.base_layer).__name__ == "Linear4bit"
    assert all(weight.any() for weight in weights(tmp_path).values())


@pytest.mark.parametrize("kind", ["gpt2", "opt", "bloom"])
def test_any_causal_model_trains_and_reasons(settings, tmp_path, kind):
    base = tiny.save_model(tmp_path / kind, kind, chat_template=None)
    train(CHATS[:4], tmp_path / "out", replace(settings, base=str(base), layers=1))
    assert all(".1." in name for name in weights(tmp_path / "out"))
    assert len(Doctor.load(tmp_path / "out", engine="transformers").reason(["Hi"])) <= 3


def test_the_card_credits_the_data_and_states_its_terms_and_no_path(settings, tmp_path, base):
    train(CORPUS[:2], tmp_path, settings)
    card = ModelCard.load(tmp_path / "README.md")
    assert "Sun et al." in card.text
    assert "non-commercial use only" in card.text
    assert str(base) not in str(card)


def test_held_out_dialogues_share_no_turn_with_training():
    turns = [Example(context=(f"opening {n}", *["more"] * k)) for n in range(60) for k in range(3)]
    training, validation = hold_out(turns, seed=0)
    assert (len(training), len(validation)) == (171, 9)
    assert not {e.context[0] for e in training} & {e.context[0] for e in validation}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rationale": None}, "line 1 has no `rationale`"),
        ({"reply": " "}, "line 1 has no `reply`"),
        ({"rationale": CHATS[0].rationale * 2}, "6 hops"),
        ({"context": ("word " * 2000,)}, "raise --max-length"),
    ],
)
def test_an_unusable_example_is_named_before_anything_is_written(settings, tmp_path, change, cause):
    with pytest.raises(DoctorError, match=cause):
        train([CHATS[0].model_copy(update=change)], tmp_path / "out", replace(settings, reply=True))
    assert not (tmp_path / "out").exists()


def test_a_folder_from_a_later_version_is_refused(adapter, tmp_path):
    folder = shutil.copytree(adapter, tmp_path / "copy")
    (folder / "doctor.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(DoctorError, match="newer dialogue-cot"):
        Manifest.read(folder)


def test_two_processes_match_one_at_the_same_total_batch_size(base, tmp_path):
    options = ["train", "sample", "--limit", "32", "--base", base, "--learning-rate", "0.01"]
    options += ["--validation", "sample", "--validation-limit", "8", "--empty-weight", "1", "--out"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    for name, launcher in (("one", []), ("two", torchrun)):
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        subprocess.run(
            [*launcher, cli.DOCTOR, *options, tmp_path / name], check=True, env=environment
        )
    one, two = (Manifest.read(tmp_path / name).validation_loss for name in ("one", "two"))
    assert two == pytest.approx(one, abs=2e-3)
    assert one < math.log(1008) - 0.05  # it has learnt far more than that tolerance
    assert sorted(p.name for p in (tmp_path / "two").iterdir()) == sorted(
        p.name for p in (tmp_path / "one").iterdir()
    )


def test_a_step_is_split_into_more_passes_when_memory_runs_out(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(lora, "TOKENS_FOR_A_CPU", 10_000)
    settings = replace(settings, batch_size=4)
    expected = train(CHATS, tmp_path / "roomy", settings, CHATS[:2]).validation_loss
    compute_loss = language._TargetTrainer.compute_loss

    def cramped(self, model, inputs, *args, **options):
        if len(inputs["labels"]) > 1:
            raise torch.OutOfMemoryError
        return compute_loss(self, model, inputs, *args, **options)

    monkeypatch.setattr(language._TargetTrainer, "compute_loss", cramped)
    found = train(CHATS, tmp_path / "cramped", settings, CHATS[:2]).validation_loss
    assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("qlora", [False, True])
def test_training_on_a_gpu_learns(settings, tmp_path, qlora):
    settings = replace(settings, qlora=qlora, learning_rate=0.02, epochs=3)
    assert train(CHATS, tmp_path, settings, CHATS[:2]).validation_loss < math.log(1008) - 0.05
