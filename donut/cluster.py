"""Runs a stage on Ray Data, with one copy of its model a worker.

Workers only compute. What they return is stored by the process that started the build, so no file
is shared between hosts.
"""

import logging
import os
import pickle
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeAlias

from doctor import progress
from doctor.errors import DoctorError, last_line

# Called once on each worker. What it gives turns a list of items into as many results.
StageMaker: TypeAlias = Callable[[], Callable[[list[Any]], Iterable[Any]]]

FRUITLESS_STARTS = 3


class Cluster:
    def map(
        self, make: StageMaker, items: Sequence[Any], together: int
    ) -> Generator[Any, None, None]:
        """A result for each item, in order. If a worker is lost, those that are left go on."""
        from ray.exceptions import RayError

        parts = [items[start : start + together] for start in range(0, len(items), together)]
        done = failures = 0
        while done < len(parts):
            try:
                for results in _run(make, parts[done:]):
                    if isinstance(results, DoctorError):
                        raise results
                    done, failures = done + 1, 0
                    yield from results
            except RayError as error:
                if (failures := failures + 1) == FRUITLESS_STARTS:
                    raise DoctorError(f"Ray's workers keep failing: {last_line(error)}.") from None
                progress.say("A Ray worker was lost; starting again from the first missing result.")


@contextmanager
def connected(address: str | None) -> Iterator[Cluster | None]:
    if address is None:
        yield None
        return
    if find_spec("ray") is None:
        raise DoctorError("--ray needs Ray; install dialogue-cot with its extra, `.[ray]`.")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_gcs_server_port_wait_time_s", "1")  # tries, of half a minute each
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DoctorError(f"Cannot use Ray at {address}: {last_line(error)}.") from None
    try:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_no_progress_timeout_s = -1  # a first task also downloads the model
        warnings.filterwarnings("ignore", ".*ray_remote_args")
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        yield Cluster()
    finally:
        ray.shutdown()


def _run(make: StageMaker, parts: Sequence[Sequence[Any]]) -> Iterator[Any]:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU")]
    gpus = int(sum(node.get("GPU", 0) for node in nodes))
    if not cores:
        raise DoctorError("The Ray cluster has no node with a CPU to work on.")
    rows = [{"part": pickle.dumps(part)} for part in parts]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
        _Worker,
        fn_constructor_args=(make,),
        batch_size=None,
        # One model already uses all the cores of its node, or one GPU.
        compute=ray.data.ActorPoolStrategy(size=min(gpus or len(cores), len(parts))),
        num_cpus=1 if gpus else min(cores),
        num_gpus=1 if gpus else 0,
        # Ray would wait for ever to restart a worker whose node is gone.
        max_restarts=0,
        max_task_retries=0,
    )
    for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
        yield from map(pickle.loads, batch["results"])


class _Worker:
    def __init__(self, make: StageMaker) -> None:
        self._make = make
        self._stage: Callable[[list[Any]], Iterable[Any]] | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bytes]]:
        return {"results": [pickle.dumps(self._results(pickle.loads(p))) for p in batch["part"]]}

    def _results(self, items: list[Any]) -> list[Any] | DoctorError:
        try:
            self._stage = self._stage or self._make()
            return list(self._stage(items))
        except DoctorError as error:
            return DoctorError(f"On a Ray worker: {error}")


def same_model(found: str, expected: str, name: str) -> None:
    """Each host looks a model's name up for itself."""
    if found != expected:
        raise DoctorError(f"{name} has other weights than where the build was started.")
