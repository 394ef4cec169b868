"""Times one epoch of WikiSQL as chat, the whole command, in `vulkora train` and in TRL.

WikiSQL's folder has train.jsonl and valid.jsonl, whose texts end with "A: " and the query. Both
programs train rank 16 on Q and V from the same 16-bit weights. Vulkora scores both adapters, on
the same rows and tokens. Needs `pip install trl`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cpu_train_ratio import BENCH, PEER_KEEPS_ITS_MEMORY, PROGRAM


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wikisql", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--program", default=PROGRAM)
    parser.add_argument("--peer-dtype", default="float32", help="or bfloat16")
    parser.add_argument("--rows", type=int, help="of each file, at most")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    parser.add_argument("--threads", type=int, default=2)
    return parser.parse_args()


def write_chats(source: Path, target: Path, rows: int | None) -> str:
    with target.open("w") as chats:
        for line in source.read_text().splitlines()[:rows]:
            texts = json.loads(line)["text"].split("\nA: ")
            turns = zip(("user", "assistant"), texts, strict=True)
            messages = [{"role": role, "content": text} for role, text in turns]
            print(json.dumps({"messages": messages}), file=chats)
    return str(target)


def time_command(command: list[object], variables: dict[str, str]) -> float:
    start = time.perf_counter()
    words = [str(word) for word in command]
    subprocess.run(words, env=os.environ | variables, stdout=sys.stderr, check=True)
    return time.perf_counter() - start


def score(program: str, config: Path, adapter: Path) -> float:
    command = [program, "eval", config, "--lora-model-dir", adapter, "--max-answers", "0", "--json"]
    return json.loads(subprocess.check_output(command))["tuned"]["loss"]


def compare(args: argparse.Namespace, folder: Path) -> None:
    train, valid = (
        write_chats(args.wikisql / name, folder / name, args.rows)
        for name in ("train.jsonl", "valid.jsonl")
    )
    config = folder / "config.yaml"
    settings = {
        "base_model": args.model,
        "adapter": "lora",
        "device": "cpu",
        "datasets": [train],
        "test_datasets": [valid],
        "micro_batch_size": args.batch,
        "learning_rate": args.learning_rate,
        "num_epochs": 1,
        "warmup_steps": 0,
        "threads": args.threads,
        "output_dir": str(folder / "ours"),
    }
    config.write_text(json.dumps(settings))
    ours = time_command([args.program, "train", config], {})
    peer = [sys.executable, BENCH / "sft_trl.py", args.model, train, valid, folder / "theirs"]
    peer += ["--dtype", args.peer_dtype, "--batch", args.batch, "--threads", args.threads]
    theirs = time_command([*peer, "--learning-rate", args.learning_rate], PEER_KEEPS_ITS_MEMORY)
    for name, seconds, adapter in (("Vulkora", ours, "ours"), ("TRL", theirs, "theirs")):
        loss = score(args.program, config, folder / adapter)
        print(f"{name:8}{seconds:7.1f} s, validation loss {loss:.4f}")
    print(f"Vulkora is {theirs / ours:.2f} times as fast")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(parse_arguments(), Path(scratch))
