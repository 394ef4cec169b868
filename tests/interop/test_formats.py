"""The Hub cache and PEFT adapters, shared with huggingface_hub and PEFT in both directions."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download, scan_cache_dir
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import safe_open
from support import MODELS, SMOLLM2, run
from transformers import AutoModelForCausalLM

DRIVER = "tests/formats/formats_driver"


def fetch(cache: Path, **environment: object) -> tuple[Path, int]:
    folder, tensors = run(DRIVER, "fetch", SMOLLM2, HF_HUB_CACHE=cache, **environment).splitlines()
    return Path(folder), int(tensors)


def test_transformers_loads_our_download_offline(tmp_path):
    folder, tensors = fetch(tmp_path)
    assert tensors == len(safe_open(folder / "model.safetensors", "pt").keys())
    scan = scan_cache_dir(tmp_path)
    assert not scan.warnings
    assert [(repo.repo_id, list(repo.refs)) for repo in scan.repos] == [(SMOLLM2, ["main"])]
    load = (
        "import sys, transformers as t\n"
        "assert t.AutoTokenizer.from_pretrained(sys.argv[1]).chat_template\n"
        "t.AutoModelForCausalLM.from_pretrained(sys.argv[1])"
    )
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, "-c", load, SMOLLM2], env=offline, check=True)


def test_we_reuse_the_download_of_huggingface_hub(tmp_path):
    for name in ["config.json", "tokenizer.json", "model.safetensors"]:
        weights = Path(hf_hub_download(SMOLLM2, name, cache_dir=tmp_path))
    written = weights.stat()
    assert fetch(tmp_path, HF_HUB_OFFLINE=1)[0] == weights.parent
    assert fetch(tmp_path)[0] == weights.parent
    assert (weights.stat().st_ino, weights.stat().st_mtime) == (written.st_ino, written.st_mtime)


def base_model():
    return AutoModelForCausalLM.from_pretrained(MODELS / "qwen3", dtype=torch.float32)


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["q_proj", "down_proj"]},
        {"target_modules": "all-linear", "use_rslora": True, "lora_dropout": 0.1},
        {"target_modules": r".*\.(k|v)_proj", "lora_alpha": 2.5},
    ],
)
def test_an_adapter_of_peft_comes_back_unchanged(tmp_path, settings):
    torch.manual_seed(0)
    theirs = get_peft_model(base_model(), LoraConfig(r=3, init_lora_weights=False, **settings))
    theirs.eval().save_pretrained(tmp_path / "theirs")
    listed = run(DRIVER, "copy-adapter", tmp_path / "theirs", tmp_path / "ours")

    scales = {path: float(scale) for path, scale in map(str.split, listed.splitlines())}
    modules = theirs.base_model.model.named_modules()
    assert scales == {path: m.scaling["default"] for path, m in modules if hasattr(m, "lora_A")}
    tokens = torch.arange(3, 20)[None]
    ours = PeftModel.from_pretrained(base_model(), tmp_path / "ours")
    assert torch.equal(ours(tokens).logits, theirs(tokens).logits)
    assert not torch.allclose(ours(tokens).logits, base_model()(tokens).logits)
