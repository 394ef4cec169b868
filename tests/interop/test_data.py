"""The ids and masks of `vulkora check --dump`, against transformers' template and tokenizer."""

import itertools
import json

import jinja2
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from chat_models import dump, make_model, read_rows, write_rows
from support import SMOLLM2, corpus

# It follows tokenizer.json. The class that AutoTokenizer picks for SmolLM2 does not.
from transformers import PreTrainedTokenizerFast

ROLES = {"human": "user", "gpt": "assistant", "observation": "tool", "system": "system"}
PLAIN_SETS = [
    "alpaca/identity.json",
    "gsm8k/train.jsonl",
    "openai/gsm8k_chat_train.jsonl",
    "openai/marv_weight.jsonl",
]
TOOL_SETS = [
    "openai/stock_toolcall_train.jsonl",
    "openai/stock_toolcall_valid.jsonl",
    "sharegpt/glaive_toolcall_en_demo.json",
]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def from_sharegpt(turn):
    if turn["from"] != "function_call":
        return say(ROLES[turn["from"]], turn["value"])
    call = {"type": "function", "function": json.loads(turn["value"])}
    return say("assistant", "", tool_calls=[call])


def as_chat(row):
    """A row's messages and tools, as transformers wants them."""
    if "conversations" in row:
        tools = [
            {"type": "function", "function": tool} for tool in json.loads(row["tools"] or "[]")
        ]
        return [from_sharegpt(turn) for turn in row["conversations"]], tools or None
    if "question" in row:
        return [say("user", row["question"]), say("assistant", row["answer"])], None
    if "instruction" in row:
        question = "\n\n".join(filter(None, [row["instruction"], row["input"]]))
        return [say("user", question), say("assistant", row["output"])], None
    messages = json.loads(json.dumps(row["messages"]))
    for message in messages:
        message["content"] = message.get("content") or ""
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages, row.get("tools")


def expected_turns(tokenizer, rows):
    """For each trained turn: the prompt at inference, and the conversation with the answer."""
    for messages, tools in map(as_chat, rows):
        for i, message in enumerate(messages):
            if message["role"] == "assistant" and message.get("weight", 1):
                yield tuple(
                    tokenizer.apply_chat_template(
                        messages[:end], tools, add_generation_prompt=end == i, tokenize=False
                    )
                    for end in (i, i + 1)
                )


def trained_turns(examples):
    """For each run of labels: the tokens before it, and its own."""
    for example in examples:
        start = 0
        for trained, run in itertools.groupby(example["labels"], lambda label: label != -100):
            labels = list(run)
            if trained:
                assert labels == example["input_ids"][start : start + len(labels)]
                yield example["input_ids"][:start], labels
            start += len(labels)


def assert_turns_match(tokenizer, rows, examples):
    controls = {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
    wanted = expected_turns(tokenizer, rows)
    for (before, answer), (prompt, whole) in zip(trained_turns(examples), wanted, strict=True):
        assert answer[-1] in controls
        if whole.startswith(prompt):
            rest = tokenizer.encode(whole[len(prompt) :], add_special_tokens=False)
            assert before == tokenizer.encode(prompt, add_special_tokens=False)
            assert answer == rest[: len(answer)]
            assert tokenizer.decode(rest[len(answer) :]).strip() in ("", tokenizer.eos_token)
        elif whole.startswith(tokenizer.decode(before + answer)):
            assert prompt.startswith(tokenizer.decode(before))  # and adds a think block's opening
        else:  # only the prompt has the system message, as with Mistral
            assert tokenizer.decode(before) == prompt
            assert whole.endswith(tokenizer.decode(answer))


@pytest.mark.parametrize("name", PLAIN_SETS)
def test_smollm2_chat(tmp_path, name):
    path = corpus() / "datasets" / name
    tokenizer = PreTrainedTokenizerFast.from_pretrained(SMOLLM2)
    rows, examples = read_rows(path), dump(tmp_path, SMOLLM2, path)
    assert_turns_match(tokenizer, rows, examples)
    for row, example in zip(rows, examples, strict=True):
        messages = as_chat(row)[0]
        whole = tokenizer.apply_chat_template(messages)["input_ids"]
        assert tokenizer.decode(example["input_ids"]) == tokenizer.decode(whole)
        # transformers lets an answer's leading space merge with the prompt's last token.
        assert example["input_ids"] == whole or messages[-1]["content"][0].isspace()


@pytest.mark.parametrize("name", ["wikisql/train.jsonl", "wikisql/valid.jsonl"])
def test_smollm2_text(tmp_path, name):
    path = corpus() / "datasets" / name
    tokenizer = PreTrainedTokenizerFast.from_pretrained(SMOLLM2)
    for row, example in zip(read_rows(path), dump(tmp_path, SMOLLM2, path), strict=True):
        ids = [*tokenizer.encode(row["text"]), tokenizer.eos_token_id]
        assert example == {"input_ids": ids, "labels": ids}


def test_a_book_is_split_without_loss(tmp_path):
    text = (corpus() / "datasets/text/frankenstein.txt").read_text() * 5  # read in two parts
    (tmp_path / "book.txt").write_text(text)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(SMOLLM2)
    pieces = [example["input_ids"] for example in dump(tmp_path, SMOLLM2, tmp_path / "book.txt")]
    assert max(map(len, pieces)) <= 2048
    assert [*itertools.chain(*pieces)] == [*tokenizer.encode(text), tokenizer.eos_token_id]


@pytest.mark.parametrize("name", TOOL_SETS)
@pytest.mark.parametrize("template", ["qwen2.5", "qwen3", "qwen3.5-think", "llama3.1", "gpt-oss"])
def test_tool_calls(tmp_path, template, name):
    source = (corpus() / f"templates/{template}.jinja").read_text()
    model = make_model(tmp_path / "model", source)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
    rows = [row for row in read_rows(corpus() / "datasets" / name) if renders(tokenizer, row)]
    assert len(rows) >= 10
    assert_turns_match(
        tokenizer, rows, dump(tmp_path, model, write_rows(tmp_path / "a.jsonl", rows))
    )


def renders(tokenizer, row):
    try:
        list(expected_turns(tokenizer, [row]))
    except (jinja2.TemplateError, TypeError):
        return False
    return True


def test_every_template(tmp_path):
    turns = [
        say("user", "Où?"),
        say("assistant", "Here."),
        say("user", "Why?"),
        say("assistant", "So."),
    ]
    for path in sorted((corpus() / "templates").iterdir()):
        model = make_model(tmp_path / path.stem, path.read_text())
        tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
        rows = [{"messages": turns}, {"messages": [say("system", "Be brief."), *turns]}]
        rows = [row for row in rows if renders(tokenizer, row)]
        examples = dump(tmp_path, model, write_rows(tmp_path / "rows.jsonl", rows))
        assert_turns_match(tokenizer, rows, examples)


@pytest.mark.parametrize("name", ["gsm8k/train.jsonl", "openai/stock_toolcall_train.jsonl"])
def test_parquet_gives_what_json_gives(tmp_path, name):
    path = corpus() / "datasets" / name
    model = make_model(tmp_path / "model", (corpus() / "templates/qwen3.jinja").read_text())
    table = pyarrow.Table.from_pylist(read_rows(path))
    pyarrow.parquet.write_table(table, tmp_path / "rows.parquet", row_group_size=50)
    assert dump(tmp_path, model, tmp_path / "rows.parquet") == dump(tmp_path, model, path)


@pytest.mark.parametrize("separator", ",;\t")
def test_tables_give_what_json_gives(tmp_path, separator):
    path = corpus() / "datasets/gsm8k/train.jsonl"
    table = pandas.DataFrame(read_rows(path))
    table.to_csv(tmp_path / "rows.csv", sep=separator, encoding="utf-8-sig", lineterminator="\r\n")
    assert dump(tmp_path, SMOLLM2, tmp_path / "rows.csv") == dump(tmp_path, SMOLLM2, path)
