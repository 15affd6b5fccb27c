"""Loading through transformers and peft: quiet, offline, and with errors fit to show."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import constants
from safetensors import SafetensorError

from doctor.errors import DoctorError
from doctor.models.template import Template


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Wrap the loading of a model's files, so that a bad folder gets one sentence."""
    from transformers.utils import logging as transformers_logging

    bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise DoctorError(f"Cannot load {name} as a language model: {cause}.") from error
    finally:
        if bars:
            transformers_logging.enable_progress_bar()


def load_classifier(folder: Path, **options: Any) -> Any:
    """With no report that the head is new or the pooler unused: the adapter brings its own."""
    from transformers import AutoModelForSequenceClassification
    from transformers.utils import logging as transformers_logging

    level = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        return AutoModelForSequenceClassification.from_pretrained(folder, **options)
    finally:
        transformers_logging.set_verbosity(level)


def load_config(folder: Path) -> Any:
    if not (folder / "config.json").is_file():
        raise DoctorError(f"{folder} is not a model folder: it has no config.json.")
    from transformers import AutoConfig

    with loading(folder):
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


def positions_of(config: Any) -> int | None:
    """The longest text that a model was built for, if its configuration says."""
    text = config.get_text_config()
    return getattr(text, "max_position_embeddings", None) or getattr(text, "n_positions", None)


def load_template(folder: Path) -> Template:
    load_config(folder)
    from transformers import AutoTokenizer

    with loading(folder):
        return Template(AutoTokenizer.from_pretrained(folder, trust_remote_code=False))


def import_bitsandbytes() -> None:
    """Call before peft imports it: on some CPUs, that import asks the hub for a kernel."""
    for name in ("bitsandbytes.backends.cpu.ops", "kernels"):
        logging.getLogger(name).setLevel(logging.ERROR)
    offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        # Some platforms have no wheel of it.
        with suppress(ModuleNotFoundError):
            import bitsandbytes  # noqa: F401
    finally:
        constants.HF_HUB_OFFLINE = offline
