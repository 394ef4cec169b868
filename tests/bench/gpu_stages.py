"""Runs commands one after another within a time budget, whatever becomes of each."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

MOST_OUTPUT_BYTES = 100_000  # of each stream; the end is kept
OVERRUN = 3.5  # lets a slow stage finish, while one that hangs leaves time for the rest


@dataclass
class Stage:
    name: str
    command: list[object]
    share: float  # of the budget, relative to the other stages
    environment: dict[str, str] = field(default_factory=dict)
    when_out_of_memory: list[str] = field(default_factory=list)  # options for a second try
    outcome: str = "not run"
    seconds: float = 0.0
    output: str = ""
    log: str = ""

    def result(self) -> object:
        """The JSON that it printed, or None."""
        with contextlib.suppress(ValueError):
            return json.loads(self.output) if self.outcome == "ok" else None
        return None

    def transcript(self) -> str:
        words = [f"{name}={value}" for name, value in self.environment.items()] + self.command
        lines = f"$ {shlex.join(map(str, words))}\n{self.log}{self.output}".splitlines()
        return "\n".join(f"    {line}" for line in lines)


def wait_or_kill(process: subprocess.Popen, limit: float) -> str:
    try:
        status = process.wait(limit)
    except subprocess.TimeoutExpired:
        return f"stopped after {limit:.0f} s"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with any workers that it left
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(3)  # a hung driver can keep it from ending
    if status < 0:
        return f"killed by {signal.Signals(-status).name}"
    return f"exit status {status}" if status else "ok"


def run_stage(stage: Stage, limit: float) -> None:
    start = time.monotonic()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                list(map(str, stage.command)),
                env=os.environ | stage.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                start_new_session=True,
            )
            stage.outcome = wait_or_kill(process, limit)
        except OSError as problem:
            stage.outcome = f"did not start: {problem.strerror}"
        for file in (output, log):
            file.seek(max(0, file.seek(0, os.SEEK_END) - MOST_OUTPUT_BYTES))
        stage.output, stage.log = (file.read().decode(errors="replace") for file in (output, log))
    seconds = time.monotonic() - start
    stage.seconds += seconds
    if stage.outcome != "ok" and "out of memory" in stage.log and stage.when_out_of_memory:
        stage.command += stage.when_out_of_memory
        stage.when_out_of_memory = []
        run_stage(stage, limit - seconds)


def run_stages(stages: list[Stage], deadline: float) -> Iterator[Stage]:
    """Yields each as it ends. The time left is divided by shares, the running stage's enlarged."""
    for index, stage in enumerate(stages):
        left = deadline - time.monotonic()
        if left <= 0:
            return
        own, others = OVERRUN * stage.share, sum(later.share for later in stages[index + 1 :])
        run_stage(stage, left * own / (own + others))
        yield stage
