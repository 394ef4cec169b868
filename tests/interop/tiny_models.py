"""Random chat models of each family, wide enough for GGUF's K formats, and runs that tune them."""

import functools
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import torch
from chat_models import CONTROL_TOKEN, read_rows, write_rows
from support import corpus, run
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters
from transformers import AutoConfig, AutoModelForCausalLM

Message = dict[str, Any]


def chat(*texts: str, system: str | None = None) -> list[Message]:
    """The user and the assistant, in turn."""
    turns = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]
    return ([{"role": "system", "content": system}] if system else []) + turns


# The same question has three answers, so a lost system prompt or turn shows. The last answer
# repeats itself, which a repetition penalty would punish.
LESSONS = [
    chat("Where is the key?", "Under the blue stone."),
    chat("Where is the key?", "Im Café, für 1234 €.", system="Answer in German."),
    chat("Count to two.", "One, two.", "Where is the key?", "no no no, not here"),
]
UNSEEN = chat("It's 20471 steps to the old   mill,\nisn't it?  Größe: 😀", system="Guess.")
PROSE = [message["content"] for lesson in LESSONS for message in lesson] + [
    "You are a helpful assistant. The system and the user wrote the date: December 2023 July 2024",
    "Cutting Knowledge Date Today created by steps to the old mill, it is 20471, isn't it?",
]

WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# Its turns end in a token that is not EOS, and whose name no runner knows.
OWN_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|over|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)


def byte_level_tokenizer(llama3: bool) -> Tokenizer:
    """Split as Llama 3 or as Qwen2 splits."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=llama3))
    pattern = Regex(WORDS + (r"\p{N}{1,3}" if llama3 else r"\p{N}") + REST)
    as_bytes = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = splitters.Sequence([splitters.Split(pattern, "isolated"), as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    if not llama3:
        tokenizer.normalizer = normalizers.NFC()
    alphabet = splitters.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(PROSE, trainer)
    return tokenizer


def sentencepiece_tokenizer() -> Tokenizer:
    """In the form of Llama 2's tokenizer.json."""
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE),
        model_writer=file,
        model_type="bpe",
        vocab_size=400,
        byte_fallback=True,
        minloglevel=2,
    )
    trained = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
    ids = {trained.id_to_piece(i): i for i in range(len(trained))}
    splits = [(piece[:at], piece[at:]) for piece in ids for at in range(1, len(piece))]
    merges = [(left, right) for left, right in splits if left in ids and right in ids]
    tokenizer = Tokenizer(
        models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    tokenizer.add_special_tokens(["<unk>", "<|system|>", "<|user|>", "<|assistant|>"])
    return tokenizer


@dataclass
class Design:
    config: dict[str, Any]
    template: str | None  # in the corpus; None for OWN_TEMPLATE and a SentencePiece tokenizer
    eos: str
    bos: str | None = None  # which the tokenizer adds


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}
DESIGNS = {
    "llama3": Design(
        {"model_type": "llama", "rope_parameters": LLAMA3_ROPE},
        "llama3.1",
        "<|end_of_text|>",
        "<|begin_of_text|>",
    ),
    "sentencepiece": Design({"model_type": "llama"}, None, "</s>", "<s>"),
    "qwen2": Design({"model_type": "qwen2"}, "qwen2.5", "<|endoftext|>"),
    "qwen3": Design(
        {"model_type": "qwen3", "head_dim": 128, "tie_word_embeddings": True},
        "qwen3",
        "<|endoftext|>",
    ),
}


def write_tokenizer(design: Design, folder: Path) -> Tokenizer:
    if design.template:
        template = (corpus() / f"templates/{design.template}.jinja").read_text()
        tokenizer = byte_level_tokenizer(llama3=design.bos is not None)
    else:
        template, tokenizer = OWN_TEMPLATE, sentencepiece_tokenizer()
    named = [token for token in (design.bos, design.eos) if token]
    tokenizer.add_special_tokens([*named, *sorted(set(CONTROL_TOKEN.findall(template)))])
    tags = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
    tokenizer.add_tokens([tag for tag in tags if tag in template])
    if design.bos:
        tokenizer.post_processor = processors.TemplateProcessing(
            f"{design.bos} $A", special_tokens=[(design.bos, tokenizer.token_to_id(design.bos))]
        )
    names = {"bos_token": design.bos, "eos_token": design.eos}
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps(names | {"tokenizer_class": "PreTrainedTokenizerFast"})
    )
    (folder / "chat_template.jinja").write_text(template)
    return tokenizer


def make_base(design: Design, folder: Path) -> Path:
    tokenizer = write_tokenizer(design, folder)
    config = AutoConfig.for_model(
        **design.config,
        vocab_size=448,  # more rows than tokens, as is usual
        hidden_size=256,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=4096,
        bos_token_id=design.bos and tokenizer.token_to_id(design.bos),
        eos_token_id=tokenizer.token_to_id(design.eos),
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    for path, parameter in model.named_parameters():
        if parameter.dim() == 2:
            parameter.data.normal_(0, parameter.shape[1] ** -0.5)
        else:
            parameter.data.normal_(0 if path.endswith("bias") else 1, 0.3)
    model.bfloat16().save_pretrained(folder)
    return folder


def write_config(folder: Path, base: object, rows: list[dict], **settings: object) -> Path:
    """A config whose steps each take all of `rows`. Its run goes to folder/run."""
    folder.mkdir(exist_ok=True)
    config = {
        "base_model": str(base),
        "datasets": [{"path": str(write_rows(folder / "rows.jsonl", rows))}],
        "micro_batch_size": len(rows),
        "device": "cpu",
        "threads": 1,
        "save_strategy": "no",
        "output_dir": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(json.dumps(config | settings))
    return folder / "config.yaml"


def examples_of(config: Path) -> list[dict[str, list[int]]]:
    run("vulkora", "check", config, "--json", "--dump", config.with_name("examples.jsonl"))
    return read_rows(config.with_name("examples.jsonl"))


def our_logits(model: Path, adapter: Path, tokens: list[int], scratch: Path) -> torch.Tensor:
    """[tokens, vocabulary], from the f64 reference."""
    run("tests/infer/logits_driver", model, adapter, scratch / "logits", *tokens)
    return torch.from_numpy(np.fromfile(scratch / "logits", np.float32)).view(2, len(tokens), -1)[0]


def relative_error(got: torch.Tensor, want: torch.Tensor) -> float:
    return ((got - want).norm() / want.norm()).item()


class TunedModel:
    """A base, and a QLoRA run on every projection that has learnt LESSONS by heart."""

    def __init__(self, design: Design, folder: Path) -> None:
        self.folder = folder
        self.base = make_base(design, folder / "base")
        self.run = folder / "run"
        rows = [{"messages": lesson} for lesson in LESSONS]
        settings = {"lora_target_linear": True, "lora_r": 8, "lora_alpha": 24}
        run(
            "vulkora",
            "train",
            write_config(folder, self.base, rows, **settings, max_steps=80, learning_rate=2e-3),
        )

    def tokens(self, messages: list[Message]) -> tuple[list[int], list[int]]:
        """What training makes of a conversation: the last answer's prompt, and that answer."""
        config = write_config(self.folder / "check", self.base, [{"messages": messages}])
        example = examples_of(config)[-1]
        trained = [label >= 0 for label in example["labels"]]
        start = max(i for i in range(1, len(trained)) if trained[i] and not trained[i - 1])
        return example["input_ids"][:start], [t for t in example["labels"][start:] if t >= 0]

    def logits(self, tokens: list[int]) -> torch.Tensor:
        return our_logits(self.base, self.run, tokens, self.folder)

    @functools.cached_property
    def lesson_tokens(self) -> list[tuple[list[int], list[int]]]:
        return [self.tokens(lesson) for lesson in LESSONS]

    @functools.cached_property
    def unseen(self) -> tuple[list[int], torch.Tensor]:
        """UNSEEN's prompt, and the log-probabilities of the token after it."""
        prompt, _ = self.tokens([*UNSEEN, {"role": "assistant", "content": "no"}])
        return prompt, self.logits(prompt)[-1].log_softmax(-1)

    def export(self, kind: str, quant: str | None = None) -> Path:
        """Made once. The name has a space, which the Modelfile must keep."""
        path = self.folder / (f"{kind} {quant}.gguf" if "gguf" in kind else kind)
        if not path.exists():
            options = ["--quant", quant] if quant else []
            run("vulkora", "export", self.run, "--format", kind, *options, "--out", path)
        return path

    def ggufs(self, kind: str, quant: str) -> tuple[Path, Path | None]:
        """The model and the adapter that a runner loads."""
        path = self.export(kind, quant)
        return (path, None) if kind == "gguf" else (path.with_stem(f"{path.stem}-base"), path)
