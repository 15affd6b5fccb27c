"""Runs the `doctor` command as users do, or in this process where that is enough."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import free_port, listening, wait_for

DOCTOR, DONUT = (str(Path(sys.executable).with_name(name)) for name in ("doctor", "donut"))


def run(*arguments, program=DOCTOR, **options):
    command = [program, *map(str, arguments)]
    options.setdefault("input", "")
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=900, **options)


@contextmanager
def running(*arguments, program=DOCTOR):
    """A command that listens on a port; gives its URL."""
    port = free_port()
    with subprocess.Popen([program, *map(str, arguments), "--port", str(port)]) as process:
        try:
            wait_for(lambda: listening(port) or process.poll() is not None, 900)
            assert process.poll() is None
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
