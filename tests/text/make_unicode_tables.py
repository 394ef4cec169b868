"""Writes trainer/text/bpe/unicode_tables.inc from how the `tokenizers` library behaves.

Run it with Python 3.11, whose Unicode 14 is that of PCRE2 10.42, and with unicodedata2 installed.
"""

import unicodedata
from pathlib import Path

import unicodedata2
from tokenizers import Regex, normalizers

TARGET = Path(__file__).parents[2] / "trainer/text/bpe/unicode_tables.inc"
CODES = [code for code in range(0x800, 0x40000) if not 0xD800 <= code < 0xE000]
CATEGORIES = ["Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Nd", "Nl", "No", "Pc", "Pd"]
CATEGORIES += ["Ps", "Pe", "Pi", "Pf", "Po", "Sm", "Sc", "Sk", "So", "Cf"]
MONGOLIAN_VOWEL_SEPARATOR = 0x180E  # white space to PCRE2 alone


def stand_ins() -> dict[int, int]:
    """Maps each character whose category Unicode 14 lacks to an older one of that category."""
    text = "".join(map(chr, CODES))
    found = {}
    for category in CATEGORIES:
        others = Regex(rf"\P{{{category}}}+")
        members = [ord(char) for char in normalizers.Replace(others, "").normalize_str(text)]
        old = {code for code in members if unicodedata.category(chr(code)) == category}
        old.discard(MONGOLIAN_VOWEL_SEPARATOR)
        for code in set(members) - old:
            found[code] = min(other for other in old if (other > 0xFFFF) == (code > 0xFFFF))
    return found


def too_new_to_normalize() -> dict[int, int]:
    """The characters that current Unicode reorders, decomposes or composes, and it does not."""
    found = {}
    for code in [*range(0x80, 0x800), *CODES]:
        char = chr(code)
        probe = f"a\u0345{char}\u0334"
        if normalizers.NFKD().normalize_str(probe) != unicodedata2.normalize("NFKD", probe):
            found[code] = 0
            if (parts := unicodedata2.normalize("NFD", char)) != char:
                found[ord(parts[0])] = 0
    return found


def table(name: str, values: dict[int, int]) -> str:
    ranges: list[list[int]] = []
    for code, value in sorted(values.items()):
        if ranges and ranges[-1][1:] == [code - 1, value]:
            ranges[-1][1] = code
        else:
            ranges.append([code, code, value])
    items = [f"{{{first:#x}, {last:#x}, {value:#x}}}," for first, last, value in ranges]
    lines = ["    " + " ".join(items[at : at + 3]) for at in range(0, len(items), 3)]
    return "\n".join([f"static const code_range {name}[] = {{", *lines, "};\n"])


if __name__ == "__main__":
    assert unicodedata.unidata_version == "14.0.0"
    parts = [
        "/* Written by tests/text/make_unicode_tables.py. */\n",
        table("stand_ins", stand_ins()),
        table("too_new_to_normalize", too_new_to_normalize()),
    ]
    TARGET.write_text("\n".join(parts))
