"""Chat templates against transformers: real ones whole, and the language piece by piece."""

import json
import warnings

from support import MODELS, ROOT, corpus
from text_driver import ask_driver
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

PEER = AutoTokenizer.from_pretrained(MODELS / "qwen3")
SAMPLES = json.loads((ROOT / "tests/fixtures/templates/conversations.json").read_text())
TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
SWITCHES = [{}, {"enable_thinking": False}, {"enable_thinking": True, "reasoning_effort": "low"}]


def peer_text(request):
    """What transformers renders, or None where it raises."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return PEER.apply_chat_template(
                request["messages"],
                tools=request.get("tools"),
                chat_template=request["template"],
                add_generation_prompt=request.get("prompt", False),
                tokenize=False,
                **request["variables"],
            )
    except Exception:
        return None


def compare(requests):
    """Each request with our reply and the peer's text."""
    return zip(requests, ask_driver(requests), map(peer_text, requests), strict=True)


def chat_requests(source):
    return [
        {
            "template": source,
            "messages": messages[:count],
            "tools": tools,
            "prompt": messages[count - 1]["role"] != "assistant",
            "variables": TOKENS | switches,
        }
        for messages in SAMPLES["conversations"]
        for count in range(1, len(messages) + 1)
        for tools in (None, [], SAMPLES["tools"])
        for switches in SWITCHES
    ]


def test_corpus_templates_render_byte_for_byte():
    paths = sorted(corpus().glob("templates/*.jinja"))
    assert paths
    for path in paths:
        results = list(compare(chat_requests(path.read_text())))
        assert any(want for _, _, want in results), path.name
        for request, got, want in results:
            assert got.get("text") == want, (path.name, request["messages"], got)


def test_generation_blocks_have_the_same_places():
    source = (corpus() / "templates/qwen3-trl-training.jinja").read_text()
    for messages in SAMPLES["conversations"][:3]:
        [text], [places] = render_jinja_template(
            [messages], chat_template=source, return_assistant_tokens_mask=True
        )
        [got] = ask_driver([{"template": source, "messages": messages}])
        assert got["generated"] == [[len(text[:at].encode()) for at in span] for span in places]
        assert places
