"""Token ids against the `tokenizers` library, for the shapes of tokenizer that models use."""

import json
import random
import sys
import unicodedata

import pytest
from huggingface_hub import hf_hub_download
from support import MODELS, SMOLLM2, corpus
from text_driver import ask_driver
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers, processors

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = rf"{CONTRACTIONS}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,3}}"
LLAMA3 += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
QWEN = LLAMA3.replace("{1,3}", "")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
BY_CASE = "".join(
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}{upper}{LOWER}{lower}{CONTRACTIONS}?|"
    for upper, lower in ("*+", "+*")
)
BY_CASE += r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]


def split_by(*patterns):
    steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre_tokenizers.Sequence([*steps, pre_tokenizers.ByteLevel(False, use_regex=False)])


def as_llama3(tokenizer):
    tokenizer.pre_tokenizer = split_by(LLAMA3)
    tokenizer.model.ignore_merges = True
    bos = processors.TemplateProcessing("<|im_start|> $A", special_tokens=[("<|im_start|>", 1)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), bos])


def as_qwen(tokenizer):
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = split_by(QWEN)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])


def as_gpt_oss(tokenizer):
    tokenizer.pre_tokenizer = split_by(BY_CASE)


def with_rare_options(tokenizer):
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r"[\p{P}\p{S}]"), "merged_with_next"),
            pre_tokenizers.Digits(individual_digits=False),
            pre_tokenizers.ByteLevel(add_prefix_space=True),
        ]
    )
    tokenizer.add_tokens(
        [
            AddedToken("<think>", lstrip=True, rstrip=True, normalized=False),
            AddedToken("the", single_word=True),
            AddedToken("é"),
        ]
    )


SHAPES = {
    "smollm2": lambda tokenizer: None,
    "llama3": as_llama3,
    "qwen": as_qwen,
    "gpt-oss": as_gpt_oss,
    "rare": with_rare_options,
}


@pytest.fixture(scope="module", params=SHAPES)
def assert_same_ids(request, tmp_path_factory):
    """Each shape gets SmolLM2's vocabulary, and merges that would cross any misplaced word edge."""
    path = hf_hub_download(SMOLLM2, "tokenizer.json")
    peer = Tokenizer.from_file(path)
    if request.param != "smollm2":
        peer = with_all_byte_pairs(peer)
    SHAPES[request.param](peer)
    folder = tmp_path_factory.mktemp(request.param)
    peer.save(str(folder / "tokenizer.json"))

    def check(texts):
        replies = ask_driver([{"text": text} for text in texts], folder)
        for text, got, want in zip(texts, replies, peer.encode_batch_fast(texts), strict=True):
            same = got.get("ids") == want.ids
            assert same, ascii(text[:1000])

    return check


def with_all_byte_pairs(tokenizer):
    spec = json.loads(tokenizer.to_str())
    vocabulary, alphabet = spec["model"]["vocab"], sorted(pre_tokenizers.ByteLevel.alphabet())
    for letter in alphabet:
        vocabulary.setdefault(letter, len(vocabulary))
    for pair in ([left, right] for left in alphabet for right in alphabet):
        if "".join(pair) not in vocabulary:
            vocabulary["".join(pair)] = len(vocabulary)
            spec["model"]["merges"].append(pair)
    return Tokenizer.from_str(json.dumps(spec))


def test_corpus(assert_same_ids):
    paths = [*corpus().glob("datasets/*/*"), *corpus().glob("templates/*")]
    paths += corpus().glob("tokenizer/*.inp")
    assert_same_ids([path.read_bytes().decode() for path in paths])


def test_every_character(assert_same_ids):
    """Unicode assigns planes 4 to 13 nothing, and 15 and 16 to private use."""
    chosen = [c for c in CHARACTERS if ord(c) >> 16 in (0, 1, 2, 3, 14) or ord(c) % 999 == 0]
    probes = [f"a{c}1{c} {c}" for c in chosen]
    assert_same_ids(["".join(probes[at : at + 50]) for at in range(0, len(probes), 50)])


def test_random_unicode(assert_same_ids):
    by_category = {}
    for character in CHARACTERS:
        by_category.setdefault(unicodedata.category(character), []).append(character)
    groups = list(by_category.values())
    groups += [[c for c in CHARACTERS[:0x20000] if unicodedata.combining(c)]] * 3
    groups += [[c for c in CHARACTERS[:0x20000] if unicodedata.decomposition(c)]] * 3
    groups += [CHARACTERS[0x1100:0x1200], CHARACTERS[:128], list(" \n\r\t\x0b\x85\xa0\u2028")] * 4
    words = "the;The;ING; ; ;  ;\r\n;'s;'S;'ſ;'LL;e;1;2024;/;<|im_end|>;<|im_;<think>;😀"
    groups += [words.split(";")] * 20
    rng = random.Random(1)
    assert_same_ids(
        [
            "".join(rng.choice(group) for group in rng.choices(groups, k=rng.randrange(40)))
            for _ in range(20000)
        ]
    )


def test_long_words(assert_same_ids):
    rng = random.Random(2)
    alphabets = ["a", "ACGT", "0123456789", " ", " \n", "=-", "日本語", "e\u0301\u0323"]
    alphabets += [["the", "re", "at", "ion", "s"], ["-" * 70, "=" * 33, "*"], "\x04\x06\x04!"]
    lengths = [50000, *range(200, 1200, 47)]
    assert_same_ids(["".join(rng.choices(some, k=k)) + "x" for some in alphabets for k in lengths])


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_split_behaviors(behavior, invert, tmp_path):
    rng = random.Random(3)
    texts = ["".join(rng.choices("the rané", k=rng.randrange(12))) for _ in range(1000)]
    peer = Tokenizer.from_file(str(MODELS / "qwen3/tokenizer.json"))
    forms = [normalizers.NFC(), normalizers.NFD(), normalizers.NFKD()]
    for pattern, form in zip(["e", Regex("[ht]"), Regex("h*")], forms, strict=True):
        peer.normalizer = form
        split = pre_tokenizers.Split(pattern, behavior, invert)
        whole = pre_tokenizers.ByteLevel(False, use_regex=False)
        peer.pre_tokenizer = pre_tokenizers.Sequence([split, whole])
        peer.save(str(tmp_path / "tokenizer.json"))
        replies = ask_driver([{"text": text} for text in texts], tmp_path)
        assert [got["ids"] for got in replies] == [peer.encode(text).ids for text in texts]
