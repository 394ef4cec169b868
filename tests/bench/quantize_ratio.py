"""Times `vulkora export` and a `llama-quantize` on one F16 GGUF, and prints the ratios.

The peer should be a native build of llama.cpp: packaged ones may lack AVX2. The two programs take
turns on one core, and each figure is the least CPU time of the rounds, with reading and writing
the files.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from cpu_train_ratio import PROGRAM


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF in F16 or BF16")
    parser.add_argument("peer", help="the path of llama-quantize")
    parser.add_argument("--program", default=PROGRAM)
    parser.add_argument("--types", nargs="+", default=["Q8_0", "Q4_0", "Q4_K_M"])
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds(command: list[str | Path]) -> float:
    before = children_seconds()
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return children_seconds() - before


def time_both(args: argparse.Namespace, kind: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        export = [args.program, "export", args.model, "--format", "gguf", "--quant", kind]
        ours = cpu_seconds([*export, "--no-check", "--out", Path(folder, "ours.gguf")])
        return ours, cpu_seconds([args.peer, args.model, Path(folder, "theirs.gguf"), kind, "1"])


def main() -> None:
    args = parse_arguments()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for kind in args.types:
        rounds = [time_both(args, kind) for _ in range(args.rounds)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        print(f"{kind:8}{ours:7.2f} s, the peer {theirs:7.2f}: {theirs / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
