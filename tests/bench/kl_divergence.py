"""How far serving is from the exact pass of a GGUF's own weights, beside llama.cpp.

Both are scored on the same tokens: the second half of each stretch of the text. Vulkora's exact
pass is its f64 reference, and llama.cpp's is an F32 copy of the file.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cpu_train_ratio import PROGRAM

BASE_HEADER_BYTES = 20  # of llama-perplexity's file: a magic text and three counts


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF whose tokenizer adds no BOS")
    parser.add_argument("text")
    parser.add_argument("peer", help="llama-perplexity, from a native build")
    parser.add_argument("--build", type=Path, default=Path(PROGRAM).parent)
    parser.add_argument("--length", type=int, default=256)
    parser.add_argument("--stretches", type=int, default=4)
    return parser.parse_args()


def run(*words: object) -> str:
    result = subprocess.run([*map(str, words)], capture_output=True, text=True, check=True)
    return result.stdout + result.stderr


def score_peer(args: argparse.Namespace, folder: Path) -> tuple[float, np.ndarray]:
    """Its divergence, and the tokens that it chose."""
    exact, base = folder / "exact.gguf", folder / "base"
    export = [args.build / "vulkora", "export", args.model, "--format", "gguf", "--no-check"]
    run(*export, "--quant", "F32", "--out", exact)
    peer = [args.peer, "-f", args.text, "-c", args.length, "--chunks", args.stretches]
    run(*peer, "-m", exact, "-ctk", "f32", "-ctv", "f32", "--kl-divergence-base", base)
    report = run(*peer, "-m", args.model, "--kl-divergence-base", base, "--kl-divergence")
    tokens = np.fromfile(base, np.int32, args.stretches * args.length, offset=BASE_HEADER_BYTES)
    return float(re.findall(r"Mean +KLD: +(\S+)", report)[0]), tokens.reshape(args.stretches, -1)


def score_vulkora(args: argparse.Namespace, tokens: np.ndarray, folder: Path) -> float:
    run(args.build / "tests/infer/logits_driver", args.model, "-", folder / "logits", *tokens)
    logits = np.fromfile(folder / "logits", np.float32).reshape(2, len(tokens), -1)
    logits = logits[:, len(tokens) // 2 : -1].astype(np.float64)
    exact, served = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    return float((np.exp(exact) * (exact - served)).sum(axis=-1).mean())


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as name:
        theirs, stretches = score_peer(args, Path(name))
        ours = np.mean([score_vulkora(args, tokens, Path(name)) for tokens in stretches])
    print(f"mean KL divergence: Vulkora {ours:.1e}, the peer {theirs:.1e}")


if __name__ == "__main__":
    main()
