"""Models in transformers, in f32, with the weights that we train on."""

from pathlib import Path

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from transformers import AutoModelForCausalLM


def plain_model(source: Path | str, **options: object) -> torch.nn.Module:
    return AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, **options)


def nf4_model(source: Path | str) -> torch.nn.Module:
    """Each projection holds code x scale, as bitsandbytes quantizes it."""
    model = plain_model(source)
    for path, module in model.named_modules():
        if path.endswith("_proj"):
            codes, state = quantize_4bit(module.weight.data, blocksize=64, quant_type="nf4")
            module.weight.data = dequantize_4bit(codes, state).reshape(module.weight.shape)
    return model


@torch.no_grad()
def logits_of(model: torch.nn.Module, tokens: list[int]) -> torch.Tensor:
    return model(torch.tensor([tokens])).logits[0]
