"""transformers and PEFT give our logits from our exports, and we give theirs from their files."""

import pytest
import torch
from bitsandbytes.functional import dequantize_4bit
from bitsandbytes.nn import Linear4bit
from peer_models import logits_of, nf4_model, plain_model
from peft import PeftModel
from support import run
from tiny_models import DESIGNS, LESSONS, UNSEEN, our_logits, relative_error
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

EXACT = 1e-4
SIXTEEN_BITS = 2e-2  # bf16 rounds each merged weight by up to 2^-9


def assert_chats_as_in_training(folder, model):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    encoded = tokenizer.apply_chat_template(UNSEEN, add_generation_prompt=True)
    assert encoded["input_ids"] == model.unseen[0]


@pytest.mark.parametrize("design", DESIGNS)
def test_peft_gives_our_logits_from_the_adapter(tuned, design):
    model = tuned(design)
    tokens, folder = model.unseen[0], model.export("peft")
    ours = model.logits(tokens)
    peer = PeftModel.from_pretrained(nf4_model(model.base), folder)
    error = relative_error(logits_of(peer, tokens), ours)
    print(f"logits differ by {error:.1e}")
    assert error <= EXACT
    with peer.disable_adapter():
        assert relative_error(logits_of(peer, tokens), ours) > 0.5
    assert_chats_as_in_training(folder, model)


@pytest.mark.parametrize("design", DESIGNS)
def test_transformers_gives_our_logits_and_answers_from_the_merged_model(tuned, design):
    model = tuned(design)
    tokens, folder = model.unseen[0], model.export("merged")
    peer = plain_model(folder)
    error = relative_error(logits_of(peer, tokens), model.logits(tokens))
    print(f"logits differ by {error:.1e}")
    assert error <= SIXTEEN_BITS
    assert_chats_as_in_training(folder, model)
    for prompt, answer in model.lesson_tokens:
        output = peer.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=32)
        assert output[0].tolist() == prompt + answer


def test_merging_into_the_original_weights_is_pefts_merge(tuned, tmp_path):
    model = tuned("llama3")
    tokens, folder = model.unseen[0], tmp_path / "merged"
    run("vulkora", "export", model.run, "--format", "merged", "--base", "original", "--out", folder)
    ours = logits_of(plain_model(folder), tokens)
    theirs = logits_of(PeftModel.from_pretrained(plain_model(model.base), model.run), tokens)
    assert relative_error(ours, theirs) <= SIXTEEN_BITS
    assert relative_error(ours, model.logits(tokens)) > 2 * SIXTEEN_BITS


@pytest.mark.parametrize("double", [False, True])
def test_we_give_transformers_logits_from_a_bitsandbytes_checkpoint(tuned, double, tmp_path):
    model = tuned("qwen3")
    settings = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=double,
        llm_int8_skip_modules=["lm_head", "model.layers.1.self_attn.k_proj"],
    )
    folder = tmp_path / "nf4"
    load = {"device_map": "cpu", "dtype": torch.float32}
    AutoModelForCausalLM.from_pretrained(
        model.base, quantization_config=settings, **load
    ).save_pretrained(folder)
    AutoTokenizer.from_pretrained(model.base).save_pretrained(folder)

    # bitsandbytes' CPU product rounds to 16 bits, so its decoded weights go into plain layers.
    peer, quantized = plain_model(model.base), 0
    for path, module in AutoModelForCausalLM.from_pretrained(folder, **load).named_modules():
        if isinstance(module, Linear4bit):
            assert module.weight.quant_state.nested == double
            weight = dequantize_4bit(module.weight.data, module.weight.quant_state)
            peer.get_submodule(path).weight.data = weight
            quantized += 1
    assert quantized == 2 * 7 - 1

    tokens = model.unseen[0]
    theirs = logits_of(PeftModel.from_pretrained(peer, model.run), tokens)
    error = relative_error(our_logits(folder, model.run, tokens, tmp_path), theirs)
    print(f"logits differ by {error:.1e}")
    assert error <= EXACT
    question, answer = (message["content"] for message in LESSONS[0])
    assert answer in run(
        "vulkora", "generate", folder, "--adapter", model.run, "--prompt", question
    )
