"""Times Vulkora and any number of `llama-bench` programs on one GGUF, and prints the ratios.

The peers should be native builds of llama.cpp or ik_llama.cpp. The programs take turns, and each
figure is the median of the rounds.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import time
from typing import NamedTuple

from cpu_train_ratio import PROGRAM, run_json


class Case(NamedTuple):
    prompt: int
    new: int  # with 0 the prompt is timed, and otherwise only these tokens
    threads: int = 0  # 0 for --threads


CASES = {
    "prefill": Case(512, 0),
    "decode": Case(0, 128),
    "short-prefill": Case(16, 0),
    "long-prefill": Case(4096, 0),
    "long-decode": Case(4096, 32),
    "one-thread-prefill": Case(512, 0, 1),
    "one-thread-decode": Case(0, 64, 1),
}
FIRST_TOKEN = "first-token"  # the whole command, for a short prompt; in runs a second


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("peers", nargs="+", help='commands, such as "llama-bench -rtr 1 -fa 1"')
    parser.add_argument("--program", default=PROGRAM)
    parser.add_argument("--cases", default="prefill,decode", help=f"of {[*CASES, FIRST_TOKEN]}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def time_vulkora(args: argparse.Namespace, case: Case) -> float:
    options = {
        "prompt-tokens": max(case.prompt, 1),
        "new-tokens": max(case.new, 1),
        "threads": case.threads or args.threads,
        "repeats": 1,
    }
    result = run_json([args.program, "bench", "infer", args.model, "--json"], options, {})
    return result["decode_tokens_per_second" if case.new else "prefill_tokens_per_second"]


def time_peer(args: argparse.Namespace, peer: str, case: Case) -> float:
    command = [*shlex.split(peer), "-m", args.model, "-t", str(case.threads or args.threads)]
    work = f"-p {case.prompt} -n {case.new}"
    if case.prompt and case.new:  # the two programs spell this differently
        usage = subprocess.run([command[0], "--help"], capture_output=True, text=True, check=False)
        is_ik = "-gp <" in usage.stdout
        work = "-p 0 " + (f"-n 0 -gp {case.prompt}," if is_ik else f"-d {case.prompt} -n ")
        work += str(case.new)
    command += f"{work} -r 1 -o json".split()
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))[0]["avg_ts"]


def time_first_tokens(args: argparse.Namespace) -> list[float]:
    """A peer's time leaves out the prompt's tokenizing, but may hold a pass that warms up."""
    ours = [args.program, "generate", args.model, "--raw", "--prompt", " a" * 16]
    commands = [[*ours, "--max-tokens", "1", "--threads", str(args.threads)]]
    for peer in args.peers:
        work = f"-t {args.threads} -p 16 -n 0 -r 1".split()
        commands.append([*shlex.split(peer), "-m", args.model, *work])
    speeds = []
    for command in commands:
        start = time.perf_counter()
        subprocess.run(command, capture_output=True, check=True)
        speeds.append(1 / (time.perf_counter() - start))
    return speeds


def time_all(args: argparse.Namespace, name: str) -> list[float]:
    if name == FIRST_TOKEN:
        return time_first_tokens(args)
    case = CASES[name]
    return [time_vulkora(args, case), *(time_peer(args, peer, case) for peer in args.peers)]


def main() -> None:
    args = parse_arguments()
    for name in args.cases.split(","):
        rounds = [time_all(args, name) for _ in range(args.rounds)]
        ours, *theirs = (statistics.median(speeds) for speeds in zip(*rounds, strict=True))
        beside = "".join(f"{speed:9.2f} ({ours / speed:.2f}x)" for speed in theirs)
        print(f"{name:20}{ours:9.2f} a second; the peers:{beside}", flush=True)


if __name__ == "__main__":
    main()
