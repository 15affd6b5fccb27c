"""The fast CPU back end: 8-bit weights and paged attention on OpenVINO."""

import sys

# OpenVINO and NNCF report their use from the moment of import, unless this package is missing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


class UnsupportedError(Exception):
    """The engine cannot run this model well. The message completes "The engine is not used: "."""
