"""Times the tokenizer beside `tokenizers`, and chat templates beside Jinja, on one thread.

Both sides start each round with cold caches, and must give the same result. Loading is not timed.
Needs VULKORA_CORPUS. Prints one JSON object a line.
"""

import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "interop"))

from huggingface_hub import hf_hub_download
from support import SMOLLM2, corpus
from test_tokenizers import SHAPES
from text_driver import ask_driver
from tokenizers import Tokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

ROUNDS = 3


def report(
    case: str,
    size: int,
    ours: Callable[[], tuple[float, Any]],
    peer: Callable[[], tuple[float, Any]],
) -> None:
    """Each side returns its seconds and its result, for `size` bytes of text."""
    rounds = [(ours(), peer()) for _ in range(ROUNDS)]
    assert all(a[1] == b[1] for a, b in rounds), f"{case}: the results differ"
    seconds, peer_seconds = (min(pair[side][0] for pair in rounds) for side in (0, 1))
    figures = {"MB/s": size / seconds / 1e6, "peer MB/s": size / peer_seconds / 1e6}
    figures["ratio"] = peer_seconds / seconds
    print(json.dumps({"case": case} | {k: round(v, 1) for k, v in figures.items()}), flush=True)


def drive(requests: list[dict[str, Any]], key: str, *folder: Path) -> tuple[float, list[Any]]:
    replies = ask_driver(requests, *folder)
    return sum(reply["seconds"] for reply in replies), [reply[key] for reply in replies]


def time_tokenizer(case: str, folder: Path, texts: list[str]) -> None:
    def peer() -> tuple[float, list[list[int]]]:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        start = time.perf_counter()
        encodings = tokenizer.encode_batch_fast(texts)  # which leaves out the offsets
        return time.perf_counter() - start, [each.ids for each in encodings]

    requests = [{"text": text} for text in texts]
    report(case, len("".join(texts).encode()), lambda: drive(requests, "ids", folder), peer)


def time_template(name: str, rows: list[dict[str, Any]]) -> None:
    source = (corpus() / f"templates/{name}.jinja").read_text()
    compiled = _compile_jinja_template(source)  # without apply_chat_template's copying

    def peer() -> tuple[float, list[str]]:
        start = time.perf_counter()
        texts = [compiled.render(messages=row["messages"], tools=row.get("tools")) for row in rows]
        return time.perf_counter() - start, texts

    requests = [rows[0] | {"template": source}, *rows[1:]]
    case = f"template {name}" + (", tools" if "tools" in rows[0] else "")
    report(case, len("".join(peer()[1]).encode()), lambda: drive(requests, "text"), peer)


def read_rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (corpus() / "datasets" / name).read_bytes().splitlines()]


def time_tokenizers(folder: Path) -> None:
    novel = (corpus() / "datasets/text/frankenstein.txt").read_text().split("\n\n")
    sums = [f"{row['question']}\n{row['answer']}" for row in read_rows("gsm8k/train.jsonl")]
    word = "".join(random.Random(0).choices("acgt", k=1 << 20))
    for shape in ("smollm2", "llama3", "qwen"):
        tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM2, "tokenizer.json"))
        SHAPES[shape](tokenizer)
        tokenizer.save(str(folder / "tokenizer.json"))
        time_tokenizer(f"tokenizer {shape}, prose", folder, novel)
        time_tokenizer(f"tokenizer {shape}, GSM8K", folder, sums)
    time_tokenizer("tokenizer qwen, one word of 1 MiB", folder, [word])


def time_templates() -> None:
    calls = read_rows("openai/stock_toolcall_train.jsonl")
    for message in (message for row in calls for message in row["messages"]):
        message["content"] = message.get("content") or ""
    for name in ("qwen3", "llama3.1", "gemma4", "gpt-oss"):
        time_template(name, read_rows("openai/gsm8k_chat_train.jsonl"))
        time_template(name, calls * 10)


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    time_templates()
    with tempfile.TemporaryDirectory() as scratch:
        time_tokenizers(Path(scratch))
