"""Training that goes on from an adapter."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TypeVar

from doctor.errors import DoctorError
from doctor.manifest import Manifest
from doctor.models.weights import Weights
from doctor.training.settings import LoraSettings

S = TypeVar("S", bound=LoraSettings)


@dataclass(frozen=True)
class Start:
    weights: Weights
    manifest: Manifest

    @classmethod
    def of(cls, weights: Weights, prompt_format: str, kind: str) -> "Start":
        if weights.manifest is None:
            raise DoctorError(f"Training can go on only from {kind} that dialogue-cot wrote.")
        weights.manifest.expect(prompt_format, kind, weights.name)
        return cls(weights, weights.manifest)

    def shape(self, settings: S) -> S:
        """The settings, with the adapter's base, rank and layers."""
        own = self.manifest.settings
        return replace(settings, base=self.manifest.base, rank=own["rank"], layers=own["layers"])

    def carry_over(self, plan: Manifest) -> None:
        """Add what the adapter has learnt, and from which data, whose terms then still hold."""
        earlier = self.manifest
        if earlier.base_sha256 != plan.base_sha256:
            raise DoctorError(f"{earlier.base} has changed since the adapter was trained on it.")
        plan.hops = max(plan.hops, earlier.hops)
        plan.replies |= earlier.replies
        plan.replies_without_reasoning |= earlier.replies_without_reasoning
        plan.examples = Counter(plan.examples) + Counter(earlier.examples)
