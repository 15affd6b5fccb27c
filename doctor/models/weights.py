"""A model's files, with or without an adapter, and their loading into PyTorch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from doctor.errors import DoctorError
from doctor.manifest import FILE_NAME, Manifest
from doctor.models import hub
from doctor.models.libraries import import_bitsandbytes, load_config, loading

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Weights:
    name: str
    base: Path
    adapter: Path | None = None

    @classmethod
    def find(cls, name: str | Path, base: str | Path | None = None) -> "Weights":
        """A full model, or an adapter with its base, which `base` can point to a copy of."""
        folder = hub.fetch(name)
        if (folder / FILE_NAME).exists():
            manifest = Manifest.read(folder)
            base_folder = (
                hub.fetch(base) if base else hub.fetch(manifest.base, manifest.base_revision)
            )
            load_config(base_folder)
            if hub.content_hash(hub.weight_files(base_folder)) != manifest.base_sha256:
                raise DoctorError(
                    f"The adapter is for another base: it was trained on {manifest.base}, and "
                    f"{base or 'what now stands there'} has different weights."
                )
            return cls(str(name), base_folder, folder)
        if (folder / "checkpoints" / FILE_NAME).exists():
            raise DoctorError(f"{name} is an unfinished run; repeat its command to finish.")
        if (adapter_config := folder / "adapter_config.json").exists():
            with loading(name):
                named = json.loads(adapter_config.read_bytes()).get("base_model_name_or_path")
            return cls(str(name), hub.fetch(base or str(named)), folder)
        if base:
            raise DoctorError(f"{name} is not an adapter, so it takes no --base.")
        return cls(str(name), folder)

    @cached_property
    def manifest(self) -> Manifest | None:
        """Present for the adapters that `doctor train` makes."""
        trained = self.adapter and (self.adapter / FILE_NAME).exists()
        return Manifest.read(self.adapter) if self.adapter and trained else None

    @cached_property
    def sha256(self) -> str:
        """Stands for all that decides the model's logits, wherever its files lie."""
        files = [self.base / "config.json", *hub.weight_files(self.base)]
        if self.adapter:
            files += [self.adapter / "adapter_config.json", *hub.weight_files(self.adapter)]
        return hub.content_hash(files)

    def to_torch(self, device: "torch.device", dtype: "torch.dtype", load: Any = None) -> Any:
        """The model in evaluation mode, with the adapter merged into it.

        `load` stands in for `from_pretrained`, if it is not a language model.
        """
        from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

        seq2seq = load_config(self.base).is_encoder_decoder
        load = load or (AutoModelForSeq2SeqLM if seq2seq else AutoModelForCausalLM).from_pretrained
        with loading(self.name):
            if device.type == "cpu" and dtype.itemsize == 4:
                # Widening while loading would hold the mapped 16-bit file and its copy at once.
                model = load(self.base, dtype="auto", disable_mmap=True).float()
            else:
                model = load(self.base, dtype=dtype, device_map=device)
            if self.adapter is None:
                return model.eval()
            import_bitsandbytes()
            from peft import PeftModel

            try:
                adapted = PeftModel.from_pretrained(model, self.adapter)
            except RuntimeError as error:
                if "size mismatch" not in str(error):
                    raise
                raise DoctorError(
                    f"The adapter in {self.adapter} was trained on another base model."
                ) from None
            return adapted.merge_and_unload().eval()
