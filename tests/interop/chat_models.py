"""Model folders without weights, for a chat template, and what `vulkora check` makes of data."""

import json
import re
from pathlib import Path

import tokenizers
from support import MODELS, run

CONTROL_TOKEN = re.compile(r"<[|｜][^<>{}' ]+>|<[a-z_]+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]")
Example = dict[str, list[int]]


def make_model(folder: Path, template: str) -> Path:
    """The tiny Qwen3's tokenizer, with this template and the control tokens that it writes."""
    tokenizer = tokenizers.Tokenizer.from_file(str(MODELS / "qwen3/tokenizer.json"))
    tokenizer.add_special_tokens(["<s>", "</s>", *sorted(set(CONTROL_TOKEN.findall(template)))])
    tokenizer.add_tokens(["<think>", "</think>"])
    config = json.loads((MODELS / "qwen3/config.json").read_text())
    config |= {"vocab_size": 1024, "max_position_embeddings": 131072}
    names = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps(names))
    (folder / "chat_template.jinja").write_text(template)
    return folder


def write_rows(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path: Path) -> list[dict]:
    if path.suffix == ".json":
        return json.loads(path.read_text())
    with path.open() as lines:
        return [json.loads(line) for line in lines]


def dump(scratch: Path, model: object, data: Path, **entry: object) -> list[Example]:
    config = {"base_model": str(model), "datasets": [{"path": str(data), **entry}]}
    (scratch / "config.yaml").write_text(json.dumps(config))
    run("vulkora", "check", scratch / "config.yaml", "--json", "--dump", scratch / "dump.jsonl")
    return read_rows(scratch / "dump.jsonl")
