"""Large builds against a loopback teacher with faults, with fakes for the two scorers.

Run as a program, this module is the `donut` command with those fakes.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks.measure import seconds, show
from donut.teacher import TeacherSettings
from tests.support import cli
from tests.support.fakes import fake_scorers
from tests.support.servers import wait_for
from tests.support.teacher import LoopbackTeacher, write_dialogues
from ui.commands.donut import main

FAULTS, KILLS, CANDIDATES = 0.2, 10, 10
SMALL, LARGE = 10_000, 100_000


def builds() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with LoopbackTeacher(0, keep_bodies=False) as teacher:
            subprocess.run(_command(teacher, folder, "clean", SMALL), check=True)
        _killed(folder, SMALL)
        for size in (SMALL, LARGE):
            with LoopbackTeacher(FAULTS, keep_bodies=False) as teacher:
                start = time.perf_counter()
                process, peak = psutil.Popen(_command(teacher, folder, str(size), size)), 0
                while process.poll() is None:
                    peak = max(peak, process.memory_info().rss)
                    time.sleep(0.05)
                assert process.returncode == 0
            taken = time.perf_counter() - start
            note = f"{taken:.0f} s in all, peak memory {peak / 1e6:.0f} MB"
            show(f"build of {size:,}, a candidate", 1000 * taken / size, "ms", note)
            _finished_run(folder / str(size), size)


def _killed(folder: Path, size: int) -> None:
    with LoopbackTeacher(FAULTS, keep_bodies=False) as teacher:
        command = _command(teacher, folder, "killed", size)
        for kill in range(1, KILLS + 1):
            with subprocess.Popen(command) as process:
                wait_for(lambda: len(teacher.answered) >= size * kill // (KILLS + 1))  # noqa: B023
                process.kill()
        subprocess.run(command, check=True)
    same = all(
        (folder / "killed" / file).read_bytes() == (folder / "clean" / file).read_bytes()
        for file in ("donut.jsonl", "candidates.jsonl", "data/train.parquet")
    )
    repeated = (teacher.answered.total() - size) / CANDIDATES
    note = f"at most {KILLS * TeacherSettings.concurrency} in flight; the same dataset: {same}"
    show(f"requests repeated after {KILLS} kills", repeated, "", note)


def _finished_run(run: Path, size: int) -> None:
    for arguments in (("filter", run, "--best", 1), ("export", run, "--format", "chat")):
        taken = seconds(lambda: cli.run(*arguments, program=cli.DONUT).check_returncode())  # noqa: B023
        show(f"donut {arguments[0]}, {size:,} candidates", taken, "s")
    start = time.perf_counter()
    with cli.running("view", run, program=cli.DONUT):
        show(f"donut view, {size:,} candidates, until it listens", time.perf_counter() - start, "s")


def _command(teacher: LoopbackTeacher, folder: Path, out: str, size: int) -> list[str]:
    source = write_dialogues(folder / "dialogues.jsonl", size // CANDIDATES)
    options = ["--out", str(folder / out), "--teacher", "m", "--base-url", teacher.url, "--yes"]
    return [sys.executable, "-m", __name__, "build", str(source), *options]


if __name__ == "__main__":
    fakes = fake_scorers()
    with patch("donut.filters.scoring.Scorers", lambda *names: fakes):
        main()
