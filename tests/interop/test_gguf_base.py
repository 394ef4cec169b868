"""Training on GGUFs that llama.cpp's tools made, and reading adapters in llama.cpp's layout."""

import json
import subprocess

import gguf
import pytest
import torch
from chat_models import read_rows
from peer_models import logits_of, plain_model
from peft import PeftModel
from runners import llama_server
from safetensors.torch import load_file
from support import peer_program, run
from tiny_models import LESSONS, OWN_TEMPLATE, examples_of, our_logits, relative_error, write_config
from transformers import AutoConfig

EXACT = 1e-4
ROWS = [{"messages": lesson} for lesson in LESSONS[:2]]


def llama_tool(name, *arguments):
    subprocess.run([peer_program(name), *map(str, arguments)], check=True)


def quantized_base(model, quant, folder):
    source, path = folder / "f16.gguf", folder / f"{quant}.gguf"
    run("vulkora", "export", model.base, "--format", "gguf", "--quant", "F16", "--out", source)
    llama_tool("llama-quantize", source, path, quant, 1)
    return path


def gguf_name(config, path):
    architecture = getattr(gguf.MODEL_ARCH, config.model_type.upper())
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    return names.get_name(path, try_suffixes=[".weight", ".bias"])


def gguf_row_order(config, name, rows):
    """For each GGUF row, its row in transformers. Llama's Q and K interleave each head's halves."""
    order = torch.arange(rows)
    if config.model_type == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
        return order.view(-1, 2, config.head_dim // 2).transpose(1, 2).flatten()
    return order


def decoded_model(base, path):
    """`base`, holding what the gguf package decodes from the file."""
    model = plain_model(base)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for key, parameter in model.named_parameters():
        tensor = tensors[gguf_name(model.config, key)]
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        parameter.data[gguf_row_order(model.config, tensor.name, len(values))] = values
    return model


@torch.no_grad()
def mean_loss(model, examples):
    total = count = 0
    for example in examples:
        ids, labels = (torch.tensor([example[key]]) for key in ("input_ids", "labels"))
        targets = (labels[0, 1:] >= 0).sum().item()
        total += model(ids, labels=labels).loss.item() * targets
        count += targets
    return total / count


def first_loss(folder, base, **settings):
    config = write_config(folder, base, ROWS, precision="f32", max_steps=1, **settings)
    run("vulkora", "train", config)
    return read_rows(folder / "run/metrics.jsonl")[0]["loss"]


@pytest.mark.parametrize(
    ("design", "quant", "split"),
    [
        ("llama3", "Q4_K_M", False),
        ("qwen3", "Q4_K_M", True),
        ("sentencepiece", "Q5_K_M", True),
        ("qwen2", "IQ4_XS", False),
    ],
)
def test_training_on_a_gguf_gives_transformers_loss(tuned, design, quant, split, tmp_path):
    model = tuned(design)
    path = whole = quantized_base(model, quant, tmp_path)
    if split:
        llama_tool("llama-gguf-split", "--split-max-tensors", 9, whole, tmp_path / "part")
        path = tmp_path / "part-00001-of-00003.gguf"
    examples = examples_of(write_config(tmp_path / "original", model.base, ROWS))
    assert examples_of(write_config(tmp_path / "converted", path, ROWS)) == examples

    peer = decoded_model(model.base, whole)
    ours, theirs = first_loss(tmp_path / "fresh", path), mean_loss(peer, examples)
    print(f"the losses differ by {abs(ours / theirs - 1):.1e}")
    assert ours == pytest.approx(theirs, rel=1e-5)
    assert ours != pytest.approx(mean_loss(plain_model(model.base), examples), rel=1e-4)

    tokens = model.unseen[0]
    theirs = logits_of(PeftModel.from_pretrained(peer, model.run), tokens)
    assert relative_error(our_logits(path, model.run, tokens, tmp_path), theirs) <= EXACT


@pytest.mark.parametrize("design", ["llama3", "qwen3"])
def test_an_adapter_trained_on_a_gguf_runs_on_it_in_llama_cpp(tuned, design, tmp_path):
    model = tuned(design)
    base, adapter = quantized_base(model, "Q4_K_M", tmp_path), tmp_path / "adapter.gguf"
    settings = {"lora_target_linear": True, "max_steps": 60, "learning_rate": 2e-3}
    run("vulkora", "train", write_config(tmp_path, base, ROWS, **settings))
    run("vulkora", "export", tmp_path / "run", "--format", "gguf-lora", "--out", adapter)
    with llama_server(tmp_path, base, adapter) as server:
        for prompt, answer in model.lesson_tokens[: len(ROWS)]:
            assert server.greedy_tokens(prompt) == answer


def test_an_adapters_export_warns_of_what_its_base_lacks(tuned, tmp_path, capfd):
    whole = quantized_base(tuned("sentencepiece"), "Q8_0", tmp_path)
    llama_tool("llama-gguf-split", "--split-max-tensors", 9, whole, tmp_path / "part")
    base = tmp_path / "part-00001-of-00003.gguf"
    source = OWN_TEMPLATE.replace("{{ bos_token }}", "")
    run("vulkora", "train", write_config(tmp_path, base, ROWS, chat_template_jinja=source))
    run(
        "vulkora", "export", tmp_path / "run", "--format", "gguf-lora", "--out", tmp_path / "a.gguf"
    )
    warnings = capfd.readouterr().err
    for words in ("loads no split model", "the run replaced those", "start each prompt with <s>"):
        assert words in warnings


def write_gguf_adapter(model, path):
    """The run's adapter, written by the gguf package."""
    config = AutoConfig.from_pretrained(model.base)
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    alpha = json.loads((model.run / "adapter_config.json").read_text())["lora_alpha"]
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    for key, values in load_file(model.run / "adapter_model.safetensors").items():
        module, half, _ = key.removeprefix("base_model.model.").rsplit(".", 2)
        name = gguf_name(config, f"{module}.weight")
        if half == "lora_B":
            values = values[gguf_row_order(config, name, len(values))]
        writer.add_tensor(f"{name}.{half.lower()}", values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("design", ["llama3", "qwen3"])
def test_an_adapter_in_llama_cpps_layout_loads(tuned, design, tmp_path):
    model = tuned(design)
    adapter = write_gguf_adapter(model, tmp_path / "adapter.gguf")
    base, _ = model.ggufs("gguf-lora", "F16")
    with llama_server(tmp_path, base, adapter) as server:
        prompt, answer = model.lesson_tokens[0]
        assert server.greedy_tokens(prompt) == answer

    tokens = model.unseen[0]
    ours = our_logits(model.base, adapter, tokens, tmp_path)
    assert relative_error(ours, model.logits(tokens)) <= 1e-6
    from_gguf = first_loss(tmp_path / "gguf", model.base, lora_model_dir=str(adapter))
    from_peft = first_loss(tmp_path / "peft", model.base, lora_model_dir=str(model.run))
    assert from_gguf == pytest.approx(from_peft, rel=1e-5)
    assert from_gguf < 0.5
