"""Times `vulkora bench infer` and a `llama-bench` on this CPU, and prints the ratios.

The peer should be a native build of llama.cpp or ik_llama.cpp, with a GGUF file of the same shape
as the model. As llama-bench does, prefill and decoding each start from an empty cache. The two
programs take turns, and each figure is the best of the rounds.
"""

import argparse
import json
import shlex
import subprocess

from cpu_train_ratio import PROGRAM, run_json


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or Hub id, or a config.json for random weights")
    parser.add_argument("peer", help='the command, such as "llama-bench -m FILE -rtr 1"')
    parser.add_argument("--program", default=PROGRAM)
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--new-tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def time_vulkora(args: argparse.Namespace) -> dict[str, float]:
    command = [args.program, "bench", "infer", args.model, "--json"]
    speeds = {}
    for phase, prompt, new in (("prefill", args.prompt_tokens, 1), ("decode", 1, args.new_tokens)):
        options = {"prompt-tokens": prompt, "new-tokens": new, "threads": args.threads}
        speeds[phase] = run_json(command, options, {})[f"{phase}_tokens_per_second"]
    return speeds


def time_peer(args: argparse.Namespace) -> dict[str, float]:
    options = f"-p {args.prompt_tokens} -n {args.new_tokens} -t {args.threads} -r 2 -o json"
    rows = json.loads(subprocess.check_output([*shlex.split(args.peer), *options.split()]))
    return {"prefill" if row["n_prompt"] else "decode": row["avg_ts"] for row in rows}


def main() -> None:
    args = parse_arguments()
    rounds = [(time_vulkora(args), time_peer(args)) for _ in range(args.rounds)]
    for phase in ("prefill", "decode"):
        ours, theirs = (max(pair[side][phase] for pair in rounds) for side in (0, 1))
        print(f"{phase:8}{ours:7.1f} tokens/s, the peer {theirs:7.1f}: {ours / theirs:.2f} times")


if __name__ == "__main__":
    main()
