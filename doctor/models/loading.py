"""Opens a model on the best back end for this machine, and says which that is."""

from enum import StrEnum
from importlib.util import find_spec
from typing import TYPE_CHECKING

from doctor import progress
from doctor.errors import DoctorError

if TYPE_CHECKING:
    from doctor.models.model import Model
    from doctor.models.template import Template
    from doctor.models.weights import Weights


class EngineChoice(StrEnum):
    AUTO = "auto"
    OPENVINO = "openvino"
    TRANSFORMERS = "transformers"


def load_model(weights: "Weights", engine: str = EngineChoice.AUTO) -> "Model":
    """`auto` is transformers where there is a GPU, and otherwise the CPU engine if it can."""
    from doctor.models.device import pick_device, pick_dtype
    from doctor.models.engine import UnsupportedError
    from doctor.models.libraries import load_template

    if engine not in set(EngineChoice):
        raise DoctorError(f"Unknown engine {engine!r}; use {', '.join(EngineChoice)}.")
    template = load_template(weights.base)
    device = pick_device()
    model = None
    if engine == EngineChoice.OPENVINO or (engine == EngineChoice.AUTO and device.type == "cpu"):
        try:
            model = _on_engine(weights, template)
        except UnsupportedError as error:
            if engine == EngineChoice.OPENVINO:
                raise DoctorError(f"The CPU engine cannot run {weights.name}: {error}.") from None
            progress.say(f"The CPU engine is not used for {weights.name}: {error}.")
    if model is None:
        from doctor.models.torch_model import TorchModel

        with progress.task(f"Loading {weights.name}"):
            model = TorchModel(weights, template, device, pick_dtype(device))
    progress.say(f"Running {weights.name} with {model.description}.")
    return model


def _on_engine(weights: "Weights", template: "Template") -> "Model":
    from doctor.models.engine import UnsupportedError
    from doctor.models.libraries import load_config, positions_of

    config = load_config(weights.base)
    layers = set(getattr(config.get_text_config(), "layer_types", None) or ())
    if config.is_encoder_decoder or layers - {"full_attention", "sliding_attention"}:
        raise UnsupportedError(f"it lacks the {config.model_type} architecture")
    if find_spec("openvino") is None:
        raise UnsupportedError("OpenVINO is not installed")

    from doctor.models.engine.scheduler import Engine
    from doctor.models.engine.store import open_runtime

    with progress.task(f"Loading {weights.name}"):
        return Engine(template, positions_of(config), open_runtime(weights))
