"""llama.cpp runs our GGUF exports, with training's tokens, our answers and our probabilities."""

import shutil
import subprocess

import gguf
import pytest
from runners import llama_server
from support import run
from tiny_models import DESIGNS, LESSONS, UNSEEN, Design, TunedModel, make_base

# In a log-probability, with F16 weights. llama.cpp also rounds activations and its cache to f16.
BOUND = 0.03
KINDS = ["gguf", "gguf-lora"]


def worst_log_probability(server, model, **request):
    """The largest error among the 20 likeliest tokens, after a prompt that training never saw."""
    prompt, ours = model.unseen
    # The server fails on half a character, which the grammar rules out. It comes after n_probs.
    request |= {"n_predict": 1, "n_probs": 20, "grammar": "root ::= [a-z]+"}
    reply = server.ask("/completion", prompt=prompt, temperature=0, **request)
    top = reply["completion_probabilities"][0]["top_logprobs"]
    assert len(top) == 20
    theirs = ours.new_tensor([entry["logprob"] for entry in top])
    return (theirs - ours[[entry["id"] for entry in top]]).abs().max().item()


def assert_knows_the_lessons(server, model):
    """Each answer ends with its terminator, so equal tokens also show that llama.cpp stops."""
    for lesson, (prompt, answer) in zip(LESSONS, model.lesson_tokens, strict=True):
        assert server.prompt_tokens(lesson[:-1]) == prompt
        assert server.greedy_tokens(prompt) == answer
        assert server.answer(lesson[:-1]) == (lesson[-1]["content"], "stop", len(prompt))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("design", DESIGNS)
def test_llama_cpp_gives_our_tokens_answers_and_probabilities(tuned, design, kind, tmp_path):
    model = tuned(design)
    with llama_server(tmp_path, *model.ggufs(kind, "F16")) as server:
        assert server.prompt_tokens(UNSEEN) == model.unseen[0]
        worst = worst_log_probability(server, model)
        print(f"log-probabilities differ by at most {worst:.4f}")
        assert worst <= BOUND
        assert_knows_the_lessons(server, model)
        if kind == "gguf-lora":
            assert worst_log_probability(server, model, lora=[{"id": 0, "scale": 0}]) > 1


@pytest.mark.parametrize("quant", ["BF16", "Q8_0", "Q4_0", "Q4_K_M"])
@pytest.mark.parametrize("design", ["llama3", "qwen3"])
def test_every_type_keeps_the_answers(tuned, design, quant, tmp_path):
    model = tuned(design)
    with llama_server(tmp_path, model.export("gguf", quant)) as server:
        assert_knows_the_lessons(server, model)


@pytest.mark.parametrize("design", DESIGNS)
def test_we_give_those_answers_from_the_run_and_from_its_exports(tuned, design):
    model = tuned(design)
    base, adapter = model.ggufs("gguf-lora", "F16")
    system, question, answer = (message["content"] for message in LESSONS[1])
    for source in ([model.run], [model.export("gguf", "F16")], [base, "--adapter", adapter]):
        text = run("vulkora", "generate", *source, "--system", system, "--prompt", question)
        assert text.removeprefix("<think>\n\n</think>\n\n") == answer + "\n"


def test_biases_a_tied_head_and_linear_rope_scaling(tmp_path):
    config = {"model_type": "llama", "attention_bias": True, "mlp_bias": True}
    rope = {"rope_type": "linear", "factor": 4.0, "rope_theta": 1000.0}
    config |= {"tie_word_embeddings": True, "head_dim": 32, "rope_parameters": rope}
    model = TunedModel(Design(config, "qwen2.5", "<|endoftext|>"), tmp_path)
    with llama_server(tmp_path, model.export("gguf", "F16")) as server:
        assert worst_log_probability(server, model) <= BOUND


def test_a_model_that_llama_cpp_cannot_load_is_refused(tmp_path, capfd):
    design = Design({"model_type": "qwen3", "attention_bias": True}, "qwen3", "<|endoftext|>")
    base = make_base(design, tmp_path / "base")
    with pytest.raises(subprocess.CalledProcessError):
        run("vulkora", "export", base, "--format", "gguf", "--out", tmp_path / "model.gguf")
    assert "llama.cpp has no qwen3 model with attention_bias" in capfd.readouterr().err


def undo_permutation(tensor):
    rows = tensor.data
    if tensor.name.endswith(("attn_k.weight", "attn_k.weight.lora_b")):
        rows[:] = rows.reshape(2, -1, 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape).copy()


def undo_rope_scaling(tensor):
    if tensor.name == "rope_freqs.weight":
        tensor.data[:] = 1


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [("gguf", undo_permutation), ("gguf-lora", undo_permutation), ("gguf", undo_rope_scaling)],
)
def test_the_bound_would_catch_a_wrong_layout(tuned, kind, spoil, tmp_path):
    model = tuned("llama3")
    files = [path for path in model.ggufs(kind, "F16") if path]
    files[-1] = shutil.copyfile(files[-1], tmp_path / "spoilt.gguf")
    reader = gguf.GGUFReader(files[-1], "r+")
    for tensor in reader.tensors:
        spoil(tensor)
    reader.data.flush()
    with llama_server(tmp_path, *files) as server:
        worst = worst_log_probability(server, model)
    print(f"log-probabilities differ by at most {worst:.4f}")
    assert worst > 3 * BOUND
