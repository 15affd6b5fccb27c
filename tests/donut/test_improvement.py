import json

import pytest
import torch
from safetensors.torch import load_file

from doctor import Doctor
from doctor.manifest import Manifest
from doctor.shipped import CHATS
from tests.support.teacher import write_dialogues


def test_a_round_goes_on_from_the_adapter_with_its_own_best_rationales(
    doctor_command, scorers, adapter, tmp_path
):
    logs = write_dialogues(tmp_path / "logs.jsonl", 5)
    improve = ("improve", logs, "--reasoner", adapter, "--out", "out", "--engine", "transformers")
    with pytest.raises(SystemExit, match="would unlearn.*--replay"):
        doctor_command(*improve)
    doctor_command(*improve, "--replay", CHATS, "--epochs", 3)

    kept = [
        json.loads(line) for line in (tmp_path / "out/run/donut.jsonl").read_bytes().splitlines()
    ]
    assert len(kept) == len({example["id"] for example in kept})
    assert all(example["helpfulness"] > 1 for example in kept if example["rationale"])
    manifest = Manifest.read(tmp_path / "out/reasoner")
    assert (manifest.replies, set(manifest.examples)) == (True, {"logs", "chats"})
    before, after = (
        torch.cat(
            [w.flatten() for _, w in sorted(load_file(f / "adapter_model.safetensors").items())]
        )
        for f in (adapter, tmp_path / "out/reasoner")
    )
    assert 0 < (after - before).abs().max() < 0.01 < before.abs().max()
    assert Doctor.load(tmp_path / "out/reasoner", engine="transformers").reason(["Hi"]) is not None


def test_only_an_adapter_can_be_improved(doctor_command, base):
    with pytest.raises(SystemExit, match="not an adapter from `doctor train`"):
        doctor_command("improve", "sample", "--reasoner", base, "--out", "out")
