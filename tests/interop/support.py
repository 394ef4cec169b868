"""What the interop tests share: where things are, and a way to run the built programs."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("VULKORA_BUILD", ROOT / "build"))
MODELS = ROOT / "tests/fixtures/models"
SAMPLES = ROOT / "datasets/samples"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def corpus() -> Path:
    if "VULKORA_CORPUS" not in os.environ:
        pytest.skip("VULKORA_CORPUS is not set")
    return Path(os.environ["VULKORA_CORPUS"])


def run(program: str, *arguments: object, **environment: object) -> str:
    """Runs a program of the build, which must succeed, and returns its standard output."""
    return subprocess.run(
        [BUILD / program, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def peer_program(name: str) -> Path:
    """Ollama, or one of llama.cpp's programs. `./run test --interop` installs them."""
    variable = "VULKORA_OLLAMA_BIN" if name == "ollama" else "VULKORA_LLAMA_BIN"
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable]) / name
