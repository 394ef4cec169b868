"""A real model, trained beside transformers + PEFT from the same adapter and on the same batches.

With VULKORA_UPDATE_DOCS set, the curves are drawn into docs/.
"""

import json
import os

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from peer_models import nf4_model
from peft import LoraConfig, PeftModel, get_peft_model
from support import ROOT, SMOLLM2, corpus, run
from transformers import get_cosine_schedule_with_warmup

STEPS, BATCH, WARMUP, RATE = 50, 4, 5, 1e-3


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def padded(rows, key, filler):
    width = max(len(row[key]) for row in rows)
    return torch.tensor([row[key] + [filler] * (width - len(row[key])) for row in rows])


def train_with_peft(model, examples):
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=RATE, weight_decay=0)
    schedule = get_cosine_schedule_with_warmup(optimizer, WARMUP, STEPS)
    losses = []
    for step in range(STEPS):
        rows = examples[step * BATCH : (step + 1) * BATCH]
        loss = model(padded(rows, "input_ids", 0), labels=padded(rows, "labels", -100)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return np.array(losses)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The folder with the config and both runs' inputs, the examples, and PEFT's losses."""
    folder = tmp_path_factory.mktemp("wikisql")
    with (folder / "data.jsonl").open("w") as data:
        for row in read_lines(corpus() / "datasets/wikisql/train.jsonl")[: STEPS * BATCH]:
            prompt, completion = row["text"].split("\nA: ")
            print(json.dumps({"prompt": prompt, "completion": completion}), file=data)
    torch.manual_seed(0)
    lora = LoraConfig(
        task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules=["q_proj", "v_proj"]
    )
    model = get_peft_model(nf4_model(SMOLLM2), lora)
    model.save_pretrained(folder / "start", save_embedding_layers=False)
    settings = {
        "base_model": SMOLLM2,
        "datasets": [{"path": str(folder / "data.jsonl")}],
        "lora_model_dir": str(folder / "start"),
        "curriculum_sampling": True,
        "micro_batch_size": BATCH,
        "learning_rate": RATE,
        "warmup_steps": WARMUP,
        "num_epochs": 1,
        "device": "cpu",
        "output_dir": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(json.dumps(settings))
    run("vulkora", "check", folder / "config.yaml", "--dump", folder / "examples.jsonl")
    run("vulkora", "train", folder / "config.yaml")
    examples = read_lines(folder / "examples.jsonl")
    return folder, examples, train_with_peft(model, examples)


def draw(ours, theirs):
    steps = np.arange(1, STEPS + 1)
    figure, (top, bottom) = plt.subplots(
        2, figsize=(7, 4.5), sharex=True, height_ratios=(3, 1), layout="constrained"
    )
    top.plot(steps, theirs, linewidth=5, color="#f2b880", label="transformers + PEFT, f32")
    top.plot(steps, ours, linewidth=1.3, color="#1d3557", label="Vulkora, CPU, mixed precision")
    top.set(ylabel="training loss", title="SmolLM2-135M-Instruct in NF4, on WikiSQL")
    top.legend()
    bottom.plot(steps, 100 * (ours / theirs - 1), color="#1d3557")
    bottom.set(xlabel="step", ylabel="difference, %")
    figure.savefig(ROOT / "docs/loss-beside-peft.png", dpi=100)


def test_fifty_steps_follow_peft(job):
    folder, _, theirs = job
    ours = np.array([line["loss"] for line in read_lines(folder / "run/metrics.jsonl")])
    worst = np.max(np.abs(ours / theirs - 1))
    print(f"loss {ours[0]:.4f} to {ours[-1]:.4f}; at most {100 * worst:.3f}% from PEFT's")
    if os.environ.get("VULKORA_UPDATE_DOCS"):
        draw(ours, theirs)
    assert worst <= 0.01
    assert ours[-10:].mean() < ours[0] / 2


def test_peft_gives_our_logits(job):
    folder, examples, _ = job
    tokens = examples[0]["input_ids"]
    source = snapshot_download(SMOLLM2, allow_patterns=["config.json", "model.safetensors"])
    run("tests/infer/logits_driver", source, folder / "run", folder / "logits", *tokens)
    exact, served = torch.from_numpy(np.fromfile(folder / "logits", np.float32)).view(
        2, len(tokens), -1
    )
    model = PeftModel.from_pretrained(nf4_model(SMOLLM2), folder / "run")
    with torch.no_grad():
        theirs = model(torch.tensor([tokens])).logits[0]
        with model.disable_adapter():
            untuned = model(torch.tensor([tokens])).logits[0]

    def divergence(logits):
        want = theirs.log_softmax(-1)
        return (want.exp() * (want - logits.log_softmax(-1))).sum(-1).mean().item()

    error = ((exact - theirs).norm() / theirs.norm()).item()
    print(f"logits {error:.1e}; KL served {divergence(served):.1e}, base {divergence(untuned):.1e}")
    assert error <= 1e-4
    # Serving rounds activations to 8 bits, which must be slight beside what tuning changed.
    assert divergence(served) <= divergence(untuned) / 50


def test_gradcheck_passes_on_a_real_model():
    """Its vocabulary and its outliers are what the tiny models lack."""
    assert "checks passed" in run("vulkora", "gradcheck", ROOT / "docs/examples/quickstart.yaml")
