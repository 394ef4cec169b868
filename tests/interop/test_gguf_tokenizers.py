"""SentencePiece-style tokenizers against `tokenizers`, and GGUF's tokenizers against llama.cpp."""

import json
import random
import subprocess

import pytest
from huggingface_hub import hf_hub_download
from support import MODELS, SMOLLM2, corpus, peer_program, run
from test_tokenizers import BY_CASE, CONTRACTIONS, LLAMA3, QWEN, SPACES, split_by
from test_tokenizers import with_all_byte_pairs as with_pairs
from text_driver import ask_driver
from tokenizers import AddedToken, Tokenizer, decoders, normalizers, pre_tokenizers
from transformers import AutoTokenizer

VOCAB_DRIVER = "tests/text/vocab_driver"
WORDS = "the;The;ING;at;ion; ; ; ;  ;     ;\n;\r\n;\t;'s;'LL;1;2024;/;.;>;</;_;é;ü;日本;語;龘;😀"
MARKS = "▁;▁▁;<s>;</s>;<unk>;<0x41>;<|end|>;<|user|>;<|im_end|>;<|endoftext|>;<|;<tag>"
PARTS = [*WORDS.split(";"), *MARKS.split(";")]


def random_texts(count, parts=PARTS):
    rng = random.Random(1)
    return ["".join(rng.choices(parts, k=rng.randrange(30))) for _ in range(count)]


def our_ids(folder, texts):
    return [reply["ids"] for reply in ask_driver([{"text": text} for text in texts], folder)]


def load(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def to_folder(gguf, folder):
    run(VOCAB_DRIVER, gguf, folder)
    return folder


def to_gguf(folder, gguf):
    run(VOCAB_DRIVER, folder, gguf, load(folder).get_vocab_size() + 3)
    return gguf


def llama_cpp_ids(gguf, text):
    command = [peer_program("llama-tokenize"), "-m", gguf, "--stdin", "--ids", "--no-escape"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def llama2(tmp_path_factory):
    source = corpus() / "tokenizer/ggml-vocab-llama-spm.gguf"
    return to_folder(source, tmp_path_factory.mktemp("llama2"))


def as_gemma(peer):
    spec = json.loads(peer.to_str())
    vocabulary = spec["model"]["vocab"]
    vocabulary["\t"] = vocabulary.pop("<0x09>")
    vocabulary[">▁</"] = len(vocabulary)
    spec["model"]["merges"].insert(0, [">", "▁</"])
    peer = Tokenizer.from_str(json.dumps(spec))
    peer.normalizer = normalizers.Replace(" ", "▁")
    peer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    peer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    peer.add_tokens([AddedToken(text, normalized=False) for text in ("▁▁", "\n\n")])
    return peer


def with_metaspace(scheme, split):
    def change(peer):
        peer.normalizer = None
        peer.pre_tokenizer = pre_tokenizers.Metaspace("▁", scheme, split)
        peer.add_tokens([AddedToken("<tag>", rstrip=True)])
        if scheme == "never":
            peer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
        return peer

    return change


def with_digits(peer):
    peer = with_metaspace("first", False)(peer)
    peer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(), peer.pre_tokenizer])
    return peer


def with_normalized_tokens(peer):
    steps = [normalizers.NFKC(), normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    peer.normalizer = normalizers.Sequence(steps)
    peer.add_tokens([AddedToken("<tag>", lstrip=True, rstrip=True), AddedToken("1 2024")])
    peer.add_special_tokens([AddedToken("<|end|>", rstrip=True, normalized=False)])
    return peer


def without_bytes(unknown):
    def change(peer):
        spec = json.loads(peer.to_str())
        spec["model"] |= {"byte_fallback": False, "unk_token": unknown}
        return Tokenizer.from_str(json.dumps(spec))

    return change


SHAPES = {
    "llama2": lambda peer: peer,
    "gemma": as_gemma,
    "first": with_metaspace("first", False),
    "always": with_metaspace("always", False),
    "never": with_metaspace("never", False),
    "split": with_metaspace("always", True),
    "digits": with_digits,
    "normalized": with_normalized_tokens,
    "unknown": without_bytes("<unk>"),
    "dropped": without_bytes(None),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_sentencepiece_shapes(shape, llama2, tmp_path):
    SHAPES[shape](load(llama2)).save(str(tmp_path / "tokenizer.json"))
    peer = load(tmp_path)
    rng = random.Random(2)
    texts = random_texts(3000, [*PARTS, "e\u0301", "\u0301", "\u00a0", "\u3000"])
    texts += [path.read_bytes().decode()[:20000] for path in corpus().glob("datasets/*/*")]
    for some in ("a", " ", " ▁", "日本語龘", "龘", "😀é ", ["the", "re", "at", "ion", "s"]):
        texts += ["".join(rng.choices(some, k=k)) for k in (5000, *range(80, 400, 37))]
    replies = ask_driver([{"text": text, "decode": True} for text in texts], tmp_path)
    for text, got, want in zip(texts, replies, peer.encode_batch_fast(texts), strict=True):
        same = got["ids"] == want.ids
        assert same, ascii(text[:1000])
        if shape != "normalized":  # whose added tokens the library decodes in normalized form
            assert got["decoded"] == peer.decode(want.ids)


def assert_all_agree(gguf, folder):
    """llama.cpp with the GGUF, and both the library and Vulkora with the folder."""
    text = "".join(random_texts(1000))
    want = llama_cpp_ids(gguf, text)
    assert len(want) > 1000
    assert our_ids(folder, [text])[0] == want
    assert load(folder).encode(text).ids == want


@pytest.mark.parametrize("name", ["llama-spm", "phi-3"])
def test_sentencepiece_both_ways(name, tmp_path):
    source = corpus() / f"tokenizer/ggml-vocab-{name}.gguf"
    folder = to_folder(source, tmp_path / name)
    assert_all_agree(source, folder)
    assert_all_agree(to_gguf(folder, tmp_path / "back.gguf"), folder)
    texts = random_texts(200)
    assert AutoTokenizer.from_pretrained(folder)(texts).input_ids == our_ids(folder, texts)


DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    + "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|"
    + SPACES,
]
QWEN35 = QWEN.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
NAMED = {
    "llama-bpe": (split_by(LLAMA3), True),
    "dbrx": (split_by(LLAMA3), False),
    "qwen2": (split_by(QWEN), False),
    "qwen35": (split_by(QWEN35), False),
    "gpt-2": (pre_tokenizers.ByteLevel(False), False),
    "tekken": (split_by(BY_CASE.replace(CONTRACTIONS + "?", "").replace("{1,3}", "")), True),
    "gpt-4o": (split_by(BY_CASE), False),
    "deepseek-v3": (split_by(*DEEPSEEK), False),
}


def assert_byte_level_both_ways(folder, name, tmp_path):
    gguf = to_gguf(folder, tmp_path / "vocabulary.gguf")
    written = len(name).to_bytes(8, "little") + name.encode()
    assert b"tokenizer.ggml.pre\x08\0\0\0" + written in gguf.read_bytes()
    assert_all_agree(gguf, folder)
    assert_all_agree(gguf, to_folder(gguf, tmp_path / "back"))


@pytest.mark.parametrize("name", NAMED)
def test_named_pre_tokenizers(name, tmp_path):
    """Every two bytes merge, so that a misplaced word edge shows."""
    peer = with_pairs(load(MODELS / "qwen3"))
    peer.pre_tokenizer, peer.model.ignore_merges = NAMED[name]
    peer.save(str(tmp_path / "tokenizer.json"))
    assert_byte_level_both_ways(tmp_path, name, tmp_path)


def test_smollm2(tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(hf_hub_download(SMOLLM2, name))
    assert_byte_level_both_ways(tmp_path, "smollm", tmp_path)
    chat = [{"role": "user", "content": "Is 12 > 7?"}]
    original, back = (AutoTokenizer.from_pretrained(at) for at in (tmp_path, tmp_path / "back"))
    assert back.apply_chat_template(chat) == original.apply_chat_template(chat)
    assert back.eos_token_id == original.eos_token_id
