"""`doctor serve`."""

import os
from typing import Annotated

from typer import Option

from doctor.errors import DoctorError
from ui.commands.groups import grouped
from ui.commands.models import ModelOptions
from ui.commands.options import Config, Port, check_port
from ui.server import KEY_VARIABLE, LOOPBACK, Limits


@grouped
def serve(
    models: ModelOptions,
    port: Port = 8000,
    host: Annotated[
        str, Option(help=f"The address to listen on. All but loopback need {KEY_VARIABLE}.")
    ] = "127.0.0.1",
    max_queue: Annotated[
        int, Option(min=1, help="Requests in progress, past which the answer is 429.")
    ] = Limits.requests,
    max_request_mb: Annotated[
        int, Option(min=1, help="A request's size, past which the answer is 413.")
    ] = Limits.megabytes,
    config: Config = None,
) -> None:
    """Serve an OpenAI-compatible endpoint that reasons in front of any responder."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if host not in LOOPBACK and not key:
        raise DoctorError(f"Listening on {host} needs a key for clients; set {KEY_VARIABLE}.")
    check_port(host, port)

    import uvicorn

    from doctor import progress
    from ui.server.app import create_app

    app = create_app(models.load_agent(), key, Limits(max_queue, max_request_mb))
    progress.say(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}/v1")
    uvicorn.run(app, host=host, port=port, log_level="warning", timeout_graceful_shutdown=5)
