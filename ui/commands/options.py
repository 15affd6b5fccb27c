"""What all commands share: common options, `--config`, and errors without a traceback."""

import errno
import gc
import io
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from doctor.errors import DoctorError

JUDGE_KEY_VARIABLE = "DOCTOR_JUDGE_API_KEY"


def _read_config(context: typer.Context, path: Path | None) -> None:
    """Make a YAML file's values the command's defaults, so that flags beat them."""
    if path is None:
        return
    import yaml

    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise DoctorError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise DoctorError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from None
    if not isinstance(settings, dict):
        raise DoctorError(f"{path} must hold `option: value` lines.")
    options = {p.opts[0].lstrip("-"): p for p in context.command.params if p.name != "config"}
    defaults = {}
    for key, value in settings.items():
        option = options.get(str(key).replace("_", "-"))
        if option is None:
            raise DoctorError(f"{path}: `{context.command_path}` has no option `{key}`.")
        values = [str(item) for item in (value if isinstance(value, list) else [value])]
        if value is not None:
            takes_several = option.multiple or option.nargs == -1
            defaults[option.name] = values if takes_several else ",".join(values)
    context.default_map = defaults


Config = Annotated[
    Path | None,
    typer.Option(
        help="A YAML file of options; flags beat it.", callback=_read_config, is_eager=True
    ),
]
Limit = Annotated[int | None, typer.Option(min=1, help="Use only the first N examples.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed for everything random.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]


def check_port(host: str, port: int) -> None:
    """Fail now, and not after a model has been loaded."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise DoctorError(f"Port {port} is in use; choose another with --port.") from None
        raise DoctorError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def run(app: typer.Typer) -> None:
    """Run a command line, so that a user's mistake ends in one sentence."""
    gc.set_threshold(100_000)  # at the default, collections slow the large imports down
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # data is UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except DoctorError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.strerror is None:
            raise
        sys.exit(f"Error: {error.strerror}{f': {error.filename}' if error.filename else ''}.")
