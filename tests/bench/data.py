"""Benchmarks of the data path. Each prints one JSON object.

prepare   `vulkora check` against transformers' template plus fast tokenizer, on the same threads
memory    the most memory that `vulkora check` holds for a large file
sharing   training steps with a common system prompt, with and without share_prefixes
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

PROGRAM = Path(os.environ.get("VULKORA_BUILD", Path(__file__).parents[2] / "build")) / "vulkora"
PEER_BATCH = 1000

peer_tokenizer = None  # set before the peer's workers fork


def vulkora(*arguments: object) -> dict:
    command = [PROGRAM, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def check(args: argparse.Namespace, data: Path) -> dict:
    config = data.with_name("config.yaml")
    settings = {"base_model": args.model, "datasets": [str(data)], "device": "cpu"}
    config.write_text(json.dumps(settings))
    return vulkora("check", config, "--threads", args.threads)


def repeat_rows(source: Path, size: float, path: Path) -> Path:
    rows = source.read_bytes().rstrip() + b"\n"
    with path.open("wb") as file:
        while file.tell() < size:
            file.write(rows)
    return path


def peer_tokens(lines: list[bytes]) -> int:
    conversations = [json.loads(line)["messages"] for line in lines]
    texts = peer_tokenizer.apply_chat_template(conversations, tokenize=False)
    encoded = peer_tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    return sum(len(each.ids) for each in encoded)


def run_peer(data: Path, threads: int) -> int:
    """A process for each thread, so that Python renders in parallel too. It makes no masks."""
    lines = data.read_bytes().splitlines()
    batches = [lines[i : i + PEER_BATCH] for i in range(0, len(lines), PEER_BATCH)]
    with multiprocessing.get_context("fork").Pool(threads) as workers:
        return sum(workers.imap_unordered(peer_tokens, batches))


def timed(work: Callable[[], int]) -> tuple[float, int]:
    start = time.perf_counter()
    tokens = work()
    return time.perf_counter() - start, tokens


def prepare(args: argparse.Namespace, scratch: Path) -> dict:
    """Ours is the whole command. The peer's imports and loading are not timed."""
    global peer_tokenizer
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    from transformers import PreTrainedTokenizerFast

    peer_tokenizer = PreTrainedTokenizerFast.from_pretrained(args.model)
    data = repeat_rows(args.data, (args.megabytes or 20) * 1e6, scratch / "rows.jsonl")
    ours, theirs = [], []
    for _ in range(args.repeats):
        ours.append(timed(lambda: check(args, data)["train"]["tokens"]))
        theirs.append(timed(lambda: run_peer(data, args.threads)))
    (seconds, tokens), (peer_seconds, peers_tokens) = min(ours), min(theirs)
    assert abs(tokens - peers_tokens) < tokens / 1000, "the two did different work"
    return {
        "tokens": tokens,
        "tokens_per_second": tokens / seconds,
        "peer_tokens_per_second": peers_tokens / peer_seconds,
        "ratio": peer_seconds / seconds,
    }


def memory(args: argparse.Namespace, scratch: Path) -> dict:
    data = repeat_rows(args.data, (args.megabytes or 2000) * 1e6, scratch / "rows.jsonl")
    return {
        "file_bytes": data.stat().st_size,
        "rows": check(args, data)["rows"],
        "peak_resident_bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024,
    }


def sharing(args: argparse.Namespace, scratch: Path) -> dict:
    """Eight examples a step, of 800 common tokens and 200 trained ones of their own."""
    tokens = random.Random(0)
    prompt = tokens.choices(range(500), k=800)
    data = scratch / "rows.jsonl"
    with data.open("w") as file:
        for _ in range(8):
            own = tokens.choices(range(500), k=200)
            print(json.dumps({"input_ids": prompt + own, "labels": [-100] * 800 + own}), file=file)
    command = ["bench", "train", args.model, "--datasets", data, "--micro-batch-size", 8]
    command += ["--device", args.device, "--threads", args.threads, "--max-steps", args.repeats]
    shared, apart = (vulkora(*command, "--share-prefixes", on) for on in ("true", "false"))
    assert abs(shared["loss"] / apart["loss"] - 1) < 0.01, "the two trained differently"
    return {
        "device": shared["device"],
        "tokens_per_second": shared["tokens_per_second"],
        "unshared_tokens_per_second": apart["tokens_per_second"],
        "ratio": shared["tokens_per_second"] / apart["tokens_per_second"],
    }


def main() -> None:
    benchmarks = {each.__name__: each for each in (prepare, memory, sharing)}
    samples = Path(__file__).parents[2] / "datasets/samples/home_commands_train.jsonl"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data", type=Path, default=samples, help="JSONL of messages, to repeat")
    parser.add_argument("--megabytes", type=float, help="of the repeated file: 20, or 2000")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="timed runs, or steps")
    parser.add_argument("--device", default="cpu", help="for sharing")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(benchmarks[args.benchmark](args, Path(scratch))))


if __name__ == "__main__":
    main()
