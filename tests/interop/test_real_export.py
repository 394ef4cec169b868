"""The quick start's run on a real model, exported in every format and run by the real programs."""

import pytest
from chat_models import read_rows
from huggingface_hub import snapshot_download
from peer_models import logits_of, nf4_model, plain_model
from peft import PeftModel
from runners import llama_server
from support import ROOT, SAMPLES, SMOLLM2, run
from tiny_models import examples_of, our_logits, relative_error, write_config

ROWS = read_rows(SAMPLES / "home_commands_valid.jsonl")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The run's folder, and for each held-out row its messages, prompt tokens and our answer."""
    folder = tmp_path_factory.mktemp("quickstart")
    run("vulkora", "train", ROOT / "docs/examples/quickstart.yaml", "--output-dir", folder / "out")
    cases = []
    for row, example in zip(ROWS, examples_of(write_config(folder, SMOLLM2, ROWS)), strict=True):
        messages = row["messages"][:-1]
        start = next(i for i, label in enumerate(example["labels"]) if label >= 0)
        text = run("vulkora", "generate", folder / "out", "--prompt", messages[0]["content"])
        cases.append((messages, example["input_ids"][:start], text.removesuffix("\n")))
    right = [
        case[2] == row["messages"][-1]["content"] for case, row in zip(cases, ROWS, strict=True)
    ]
    assert sum(right) >= len(ROWS) / 2
    return folder / "out", cases


def export(folder, path, kind, *options):
    run("vulkora", "export", folder, "--format", kind, *options, "--out", path)
    return path


def test_transformers_gives_our_logits(job, tmp_path):
    folder, cases = job
    tokens = cases[0][1]
    source = snapshot_download(SMOLLM2, allow_patterns=["config.json", "model.safetensors"])
    ours = our_logits(source, folder, tokens, tmp_path)
    adapted = PeftModel.from_pretrained(nf4_model(SMOLLM2), export(folder, tmp_path / "a", "peft"))
    merged = plain_model(export(folder, tmp_path / "merged", "merged"))
    errors = [relative_error(logits_of(peer, tokens), ours) for peer in (adapted, merged)]
    print(f"logits differ by {errors[0]:.1e} from the adapter, and {errors[1]:.1e} merged")
    assert errors[0] <= 1e-4
    assert errors[1] <= 2e-2


@pytest.mark.parametrize("kind", ["gguf", "gguf-lora"])
def test_llama_cpp_and_ollama_give_our_answers(job, ollama, kind, tmp_path):
    folder, cases = job
    path = export(folder, tmp_path / "tuned.gguf", kind)
    files = [path] if kind == "gguf" else [tmp_path / "tuned-base.gguf", path]
    with llama_server(tmp_path, *files) as server:
        for messages, prompt, answer in cases:
            assert server.prompt_tokens(messages) == prompt
            assert server.answer(messages) == (answer, "stop", len(prompt))
    name = ollama.create(tmp_path / "tuned.Modelfile")
    for messages, prompt, answer in cases:
        assert ollama.answer(name, messages) == (answer, "stop", len(prompt))
