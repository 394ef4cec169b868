"""Times `vulkora bench train` and transformers + PEFT on this CPU, and prints the ratios.

Both take the same steps on the same number of threads. With `--kernels avx2`, PyTorch, MKL and
oneDNN are held to AVX2 too, as on a processor without AVX-512.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent
PROGRAM = str(BENCH.parents[1] / "build" / "vulkora")
PEER_HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
# By default glibc returns each large tensor to the kernel, and PyTorch faults it in again.
PEER_KEEPS_ITS_MEMORY = {
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}"
    ":glibc.malloc.hugetlb=1"
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or Hub id, or a config.json for random weights")
    parser.add_argument("--program", default=PROGRAM)
    parser.add_argument("--kernels", choices=["auto", "avx2"], default="auto")
    parser.add_argument("--adapter", choices=["qlora", "lora"], default="qlora")
    parser.add_argument("--peers", default="f32,bf16", help="of f32 and bf16; add +compile-layers")
    parser.add_argument("--plain-malloc", action="store_true", help="less peer memory, less speed")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--all-linear", action="store_true", help="adapt all seven projections")
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--length", type=int, default=512)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=3, help="timed, after one that warms up")
    return parser.parse_args()


def run_json(command: list[str], options: dict[str, object], variables: dict[str, str]) -> dict:
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    output = subprocess.check_output([*command, *words], env=os.environ | variables)
    return json.loads(output)


def time_vulkora(args: argparse.Namespace) -> dict:
    options = {
        "device": "cpu",
        "kernel-tier": args.kernels,
        "adapter": args.adapter,
        "lora-r": args.rank,
        "lora-dropout": args.dropout,
        "micro-batch-size": args.batch,
        "gradient-accumulation-steps": 1,
        "sequence-len": args.length,
        "threads": args.threads,
        "max-steps": args.steps,
    }
    if args.all_linear:
        options["lora-target-linear"] = "true"
    return run_json([args.program, "bench", "train", args.model, "--json"], options, {})


def time_peer(args: argparse.Namespace, peer: str) -> dict:
    dtype, _, compiled = peer.partition("+")
    command = [sys.executable, str(BENCH / "train_peft.py"), args.model, "--dtype", dtype]
    shared = ("rank", "dropout", "batch", "length", "threads", "steps")
    options = {name: getattr(args, name) for name in shared}
    if args.all_linear:
        options["targets"] = "all-linear"
    variables = {} if args.plain_malloc else PEER_KEEPS_ITS_MEMORY
    if args.kernels == "avx2":
        variables = variables | PEER_HELD_TO_AVX2
    return run_json([*command, f"--{compiled}"] if compiled else command, options, variables)


def main() -> None:
    args = parse_arguments()
    ours = time_vulkora(args)
    speed, memory = ours["tokens_per_second"], ours["peak_resident_bytes"]
    print(f"{'vulkora':18}{speed:7.1f} tokens/s {memory / 1e6:7.0f} MB", flush=True)
    for peer in args.peers.split(","):
        theirs = time_peer(args, peer)
        their_speed, their_memory = theirs["tokens_per_second"], theirs["peak_resident_bytes"]
        print(
            f"PEFT {peer:13}{their_speed:7.1f} tokens/s {their_memory / 1e6:7.0f} MB: vulkora is "
            f"{speed / their_speed:.2f} times as fast, in {memory / their_memory:.2f} the memory",
            flush=True,
        )


if __name__ == "__main__":
    main()
