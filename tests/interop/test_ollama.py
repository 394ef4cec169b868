"""Ollama runs our Modelfiles, with the prompts that training saw and with our answers."""

import json
import shutil
from http.client import HTTPException

import pytest
from jinja2 import TemplateError
from runners import llama_server
from support import corpus, run
from tiny_models import DESIGNS, LESSONS, OWN_TEMPLATE, UNSEEN, chat, examples_of, write_config
from transformers.utils.chat_template_utils import render_jinja_template

BOUND = 0.03  # as in test_llama_cpp.py


def modelfile(path):
    return path.with_suffix(".Modelfile")


@pytest.mark.parametrize(
    ("design", "kind"),
    [(design, "gguf") for design in DESIGNS]
    + [(design, "gguf-lora") for design in DESIGNS if design != "qwen3"],
)
def test_ollama_gives_our_answers_and_probabilities(tuned, ollama, design, kind):
    model = tuned(design)
    name = ollama.create(modelfile(model.export(kind, "F16")))
    for lesson, (prompt, _) in zip(LESSONS, model.lesson_tokens, strict=True):
        # A second BOS would lengthen the prompt.
        assert ollama.answer(name, lesson[:-1]) == (lesson[-1]["content"], "stop", len(prompt))

    prompt, ours = model.unseen
    assert ollama.answer(name, UNSEEN)[2] == len(prompt)
    theirs = ours.new_tensor(ollama.next_log_probabilities(name, UNSEEN))
    worst = (theirs - ours.topk(20).values).abs().max().item()
    print(f"log-probabilities differ by at most {worst:.4f}")
    assert worst <= BOUND


def test_ollama_refuses_an_adapter_for_qwen3_as_the_export_warns(tuned, ollama, tmp_path, capfd):
    path = tmp_path / "adapter.gguf"
    run("vulkora", "export", tuned("qwen3").run, "--format", "gguf-lora", "--out", path)
    assert "no adapter for Qwen3" in capfd.readouterr().err
    with pytest.raises(HTTPException, match="loras are not yet implemented"):
        ollama.chat(ollama.create(modelfile(path)), LESSONS[0][:-1])


# Ollama sorts the keys of properties and of arguments, so these are in that order.
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "find",
            "description": 'Looks <high> & "low": für [all], {too} \\',
            "parameters": {
                "type": "object",
                "properties": {
                    "rooms": {"type": "array", "items": {"type": "integer"}},
                    "thing": {"type": "string", "description": "What", "enum": ["key", "hat"]},
                },
                "required": ["thing"],
            },
        },
    },
    {
        "type": "function",
        "function": {
            "name": "now",
            "description": "The time.",
            "parameters": {"type": "object", "properties": {}},
        },
    },
]


def calling(*functions, text=""):
    calls = [{"id": "123456789", "type": "function", "function": f} for f in functions]
    return {"role": "assistant", "content": text, "tool_calls": calls}


FIND = {"name": "find", "arguments": {"rooms": [1, 2], "thing": "key"}}
NOW = {"name": "now", "arguments": {}}
RESULT = {"role": "tool", "tool_call_id": "123456789", "content": '{"at": "<mill>",\n"é": 1}'}
PLAIN_CHATS = [
    chat("Hi"),
    chat('{{ .Prompt }} """ \\n 世界', system="Be\n\nbrief."),
    chat("One", "Two", "Three", "Four", "Five"),
    chat("One", "Two", "Three", system="Count."),
    chat("", "What is left", "of a long chat")[1:],
]
SPACED_CHATS = [chat("\n One\t", " Two\r\n", "Three \n", system=" Count.\n")]
TOOL_CHATS = [
    chat("Where?"),
    [*chat("Hi", "Hello", "Where?", system="Search."), calling(FIND), RESULT],
    [*chat("Where?"), calling(FIND, text="Looking."), RESULT, calling(NOW), RESULT],
    [*chat("Where?"), calling(FIND), RESULT, *chat("", "There.", "Thanks")[1:]],
    [*chat("Where?"), calling(FIND), *chat("Never mind")],
    [*chat("Where?"), calling(FIND), RESULT, *chat("Again", system="Now hurry.")],
    [*chat("Both?"), calling(FIND, NOW), RESULT, RESULT],
]


def jinja_prompt(source, messages, tools=None, **variables):
    """None where the template refuses the conversation."""
    try:
        [text], _ = render_jinja_template(
            [messages],
            tools,
            chat_template=source,
            add_generation_prompt=True,
            bos_token="<|endoftext|>",
            eos_token="<|endoftext|>",
            **variables,
        )
    except TemplateError:
        return None
    return text


def create_with_template(ollama, model, source, folder):
    """The template's Modelfile, on one GGUF for all, which Ollama then loads only once."""
    base = shutil.copytree(model.base, folder / "base")
    (base / "chat_template.jinja").write_text(source)
    names = json.loads((base / "tokenizer_config.json").read_text())
    (base / "tokenizer_config.json").write_text(json.dumps(names | {"bos_token": "<|endoftext|>"}))
    run("vulkora", "export", base, "--format", "gguf", "--no-check", "--out", folder / "m.gguf")
    shutil.copyfile(model.export("gguf", "F16"), folder / "m.gguf")
    return ollama.create(folder / "m.Modelfile")


def test_ollama_writes_each_corpus_templates_prompts(tuned, ollama, tmp_path, capfd):
    """All that the export does not warn of must be equal."""
    model, with_tools = tuned("qwen2"), set()
    paths = sorted(corpus().glob("templates/*.jinja"))
    assert paths
    for path in paths:
        source = path.read_text()
        capfd.readouterr()
        name = create_with_template(ollama, model, source, tmp_path / path.stem)
        warnings = capfd.readouterr().err
        cases = [(messages, None) for messages in PLAIN_CHATS]
        if "white space" not in warnings:
            cases += [(messages, None) for messages in SPACED_CHATS]
        if "tools" in ollama.ask("/api/show", model=name)["capabilities"]:
            with_tools.add(path.stem)
            cases += [(messages, TOOLS) for messages in TOOL_CHATS]
        assert jinja_prompt(source, PLAIN_CHATS[0])
        for messages, tools in cases:
            if want := jinja_prompt(source, messages, tools):
                assert ollama.prompt(name, messages, tools=tools) == want, path.name
    assert with_tools >= {"llama3.1", "llama3.2", "qwen2.5", "qwen3"}


def test_thinking_can_be_switched_off(tuned, ollama):
    model = tuned("qwen3")
    name = ollama.create(modelfile(model.export("gguf", "F16")))
    source = (model.base / "chat_template.jinja").read_text()
    want = jinja_prompt(source, UNSEEN, enable_thinking=False)
    assert ollama.prompt(name, UNSEEN, think=False) == want != ollama.prompt(name, UNSEEN)


def tune_and_create(ollama, base, rows, folder, name="model.gguf", **settings):
    settings |= {"lora_target_linear": True, "max_steps": 60, "learning_rate": 2e-3}
    run("vulkora", "train", write_config(folder, base, rows, **settings))
    run("vulkora", "export", folder / "run", "--format", "gguf", "--out", folder / name)
    return ollama.create(modelfile(folder / name))


@pytest.mark.parametrize("design", ["llama3", "qwen3"])
def test_ollama_reads_a_tuned_models_tool_call(tuned, ollama, design, tmp_path):
    rows = [{"messages": [*chat("Time?"), calling(NOW)], "tools": TOOLS[1:]}]
    name = tune_and_create(ollama, tuned(design).base, rows, tmp_path)
    message = ollama.chat(name, chat("Time?"), tools=TOOLS[1:])["message"]
    [call] = message["tool_calls"]
    assert (call["function"]["name"], call["function"]["arguments"]) == ("now", {})
    assert not message["content"]


def test_neither_runner_adds_a_bos_that_the_runs_template_lacks(tuned, ollama, tmp_path):
    """The template also ends its turns with another token than the model's own does."""
    source = OWN_TEMPLATE.replace("{{ bos_token }}", "").replace("<|over|>", "<|system|>")
    question, answer = LESSONS[0]
    rows, base = [{"messages": LESSONS[0]}], tuned("sentencepiece").base
    name = tune_and_create(ollama, base, rows, tmp_path, chat_template_jinja=source)
    [example] = examples_of(tmp_path / "config.yaml")
    want = (answer["content"], "stop", [label >= 0 for label in example["labels"]].index(True))
    assert ollama.answer(name, [question]) == want
    with llama_server(tmp_path, tmp_path / "model.gguf") as server:
        assert server.answer([question]) == want


def test_a_run_on_plain_text_keeps_its_bos_and_warns_of_the_template(
    tuned, ollama, tmp_path, capfd
):
    base = shutil.copytree(tuned("sentencepiece").base, tmp_path / "base")
    (base / "chat_template.jinja").write_text(OWN_TEMPLATE.replace("{{ bos_token }}", ""))
    tune_and_create(ollama, base, [{"text": "Under the blue stone."}], tmp_path)
    assert "the run did not use the chat template" in capfd.readouterr().err
    [example] = examples_of(tmp_path / "config.yaml")
    with llama_server(tmp_path, tmp_path / "model.gguf") as server:
        tokens = server.ask("/tokenize", content="Under the blue stone.", add_special=True)[
            "tokens"
        ]
    assert tokens == example["input_ids"][:-1]


def test_a_model_without_a_template_continues_the_prompt(tuned, ollama, tmp_path):
    base = shutil.copytree(tuned("llama3").base, tmp_path / "base")
    (base / "chat_template.jinja").unlink()
    rows = [{"text": "Under the blue stone lies the key."}]
    name = tune_and_create(ollama, base, rows, tmp_path, name='~ "odd" {{é}}.gguf')
    assert ollama.answer(name, chat("Under the blue"))[:2] == (" stone lies the key.", "stop")
