#include "text/gguf/pre_tokenizers.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/numbers.h"

#define SUFFIX_LIST "'s|'t|'re|'ve|'m|'ll|'d"
#define SUFFIXES "(?i:" SUFFIX_LIST ")"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SIGNS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define DIGIT "\\p{N}"

#define GPT2 SUFFIX_LIST "| ?\\p{L}+| ?\\p{N}+|" SIGNS "|\\s+(?!\\S)|\\s+"
#define BY_LETTERS(number) SUFFIXES "|" LEAD "\\p{L}+|" number "|" SIGNS "[\\r\\n]*|" SPACES
#define BY_CASE(suffix, number)                                                              \
    LEAD UPPER "*" LOWER "+" suffix "|" LEAD UPPER "+" LOWER "*" suffix "|" number "|" SIGNS \
               "[\\r\\n/]*|" SPACES
#define QWEN35 \
    SUFFIXES "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES
#define DEEPSEEK3                                            \
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|" \
    "[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES

/* Of two rows that mean the same, the first is written. For tekken and gpt-4o these are the models'
 * own patterns, which llama.cpp follows except that it knows the case of ASCII letters only. */
static const named_split SPLITS[] = {
    {"llama-bpe",
     {"llama3", "llama-v3", "falcon3", "falcon-h1", "lfm2"},
     {BY_LETTERS(DIGIT "{1,3}")},
     .whole_words = true,
     .adds_bos = true},
    {.name = "dbrx", {"smaug-bpe"}, {BY_LETTERS(DIGIT "{1,3}")}},
    {.name = "qwen2", {"deepseek-r1-qwen", "stablelm2", "megrez", "hunyuan"}, {BY_LETTERS(DIGIT)}},
    {.name = "qwen35", .patterns = {QWEN35}},
    {.name = "smollm",
     {"starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"},
     {DIGIT, GPT2}},
    {.name = "gpt-2", {"phi-2", "mpt", "olmo", "jais", "exaone4"}, {GPT2}},
    {"tekken", {}, {BY_CASE("", DIGIT)}, .whole_words = true, .adds_bos = true},
    {.name = "gpt-4o", {"llama4"}, {BY_CASE(SUFFIXES "?", DIGIT "{1,3}")}},
    {.name = "deepseek-v3",
     {"hunyuan-dense"},
     {DIGIT "{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK3}},
};

const named_split *named_split_find(const char *name)
{
    for (const named_split *row = SPLITS; row < SPLITS + COUNT_OF(SPLITS); row++) {
        if (strcmp(name, row->name) == 0)
            return row;
        for (size_t i = 0; i < COUNT_OF(row->aliases) && row->aliases[i]; i++)
            if (strcmp(name, row->aliases[i]) == 0)
                return row;
    }
    return nullptr;
}

json_t *named_split_to_json(const named_split *self)
{
    json_t *steps = json_array();
    int failed = 0;
    for (size_t i = 0; i < NAMED_SPLIT_PATTERNS && self->patterns[i]; i++)
        failed |= json_array_append_new(steps, json_pack("{ss s{ss} ss sb}", "type", "Split",
                                                         "pattern", "Regex", self->patterns[i],
                                                         "behavior", "Isolated", "invert", false));
    failed |= json_array_append_new(steps, json_pack("{ss sb sb sb}", "type", "ByteLevel",
                                                     "add_prefix_space", false, "trim_offsets",
                                                     false, "use_regex", false));
    json_t *spec =
        failed ? nullptr : json_pack("{ss sO}", "type", "Sequence", "pretokenizers", steps);
    json_decref(steps);
    return spec;
}

/* Appends the pattern, as the table would spell it, and a line feed. */
static void append_respelled(buffer *out, const char *pattern)
{
    static const char *const spellings[][2] = {
        {"\r", "\\r"},
        {"\n", "\\n"},
        {"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])", SUFFIXES},
        {"'(?i:[sdmt]|ll|ve|re)", SUFFIXES},
        {"'(?:[sdmt]|ll|ve|re)", SUFFIX_LIST},
    };
    while (*pattern) {
        size_t i = 0;
        while (i < COUNT_OF(spellings) &&
               strncmp(pattern, spellings[i][0], strlen(spellings[i][0])) != 0)
            i++;
        if (i == COUNT_OF(spellings)) {
            buffer_append(out, pattern++, 1);
        } else {
            buffer_append_text(out, spellings[i][1]);
            pattern += strlen(spellings[i][0]);
        }
    }
    buffer_append_text(out, "\n");
}

static void describe_split(buffer *out, const json_t *spec)
{
    const char *regex = json_string_value(json_member(json_member(spec, "pattern"), "Regex"));
    const char *behavior = json_string_value(json_member(spec, "behavior"));
    /* Where every character is matched, removing what lies between the matches isolates them. */
    const bool keeps_matches = strcmp(behavior, "Removed") == 0 &&
                               json_is_true(json_member(spec, "invert")) && regex &&
                               strstr(regex, "|" SIGNS);
    if (!regex || !(keeps_matches || strcmp(behavior, "Isolated") == 0))
        buffer_format(out, "Split (%s) ", behavior);
    append_respelled(out, regex ? regex : "at a string");
}

/* Writes one line for each cut: its pattern, or words that equal no pattern of the table. */
static void describe(buffer *out, const json_t *spec)
{
    const char *type = json_string_value(json_member(spec, "type"));
    const json_t *steps = json_member(spec, "pretokenizers");
    if (strcmp(type, "Sequence") == 0) {
        for (size_t i = 0; i < json_array_size(steps); i++)
            describe(out, json_array_get(steps, i));
    } else if (strcmp(type, "Split") == 0) {
        describe_split(out, spec);
    } else if (strcmp(type, "Digits") == 0) {
        const bool individual = json_is_true(json_member(spec, "individual_digits"));
        append_respelled(out, individual ? DIGIT : DIGIT "+");
    } else {
        if (json_is_true(json_member(spec, "add_prefix_space")))
            append_respelled(out, "add_prefix_space");
        if (!json_is_false(json_member(spec, "use_regex")))
            append_respelled(out, GPT2);
    }
}

static bool fits_description(const named_split *row, const char *lines)
{
    for (size_t i = 0; i < NAMED_SPLIT_PATTERNS && row->patterns[i]; i++) {
        const size_t length = strlen(row->patterns[i]);
        if (strncmp(lines, row->patterns[i], length) != 0 || lines[length] != '\n')
            return false;
        lines += length + 1;
    }
    return *lines == '\0';
}

status named_split_match(const json_t *spec, bool whole_words, const named_split **out, error *err)
{
    *out = nullptr;
    buffer lines = {};
    describe(&lines, spec);
    for (const named_split *row = SPLITS; row < SPLITS + COUNT_OF(SPLITS); row++) {
        const bool is_better =
            !*out || ((*out)->whole_words != whole_words && row->whole_words == whole_words);
        if (is_better && fits_description(row, buffer_text(&lines)))
            *out = row;
    }
    status st = lines.failed ? error_memory(err, "reading the pre-tokenizer") : OK;
    if (st == OK && !*out) {
        for (size_t i = 0; i < lines.size; i++)
            lines.data[i] = lines.data[i] == '\n' ? ';' : lines.data[i];
        st = error_set(err, ERR_UNSUPPORTED,
                       "no pre-tokenizer of llama.cpp is known to equal this one (%.400s)",
                       lines.size > 0 ? lines.data : "no pattern");
    }
    buffer_free(&lines);
    return st;
}
