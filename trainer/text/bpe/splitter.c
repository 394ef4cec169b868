#include "text/bpe/splitter.h"

#include "base/json.h"
#include "base/numbers.h"
#include "text/bpe/unicode_gaps.h"
#include "text/bpe/vocabulary.h"
#include "text/utf8.h"

#include <utf8proc.h>

/* What ByteLevel cuts at: GPT-2's words. */
#define BYTE_LEVEL_PATTERN \
    "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
/* What Digits cuts at: the numbers of Unicode 17. */
#define DIGIT_PATTERN "[\\p{N}\\x{11de0}-\\x{11de9}\\x{16ff4}-\\x{16ff6}]"

static status compile(split_stage *stage, const char *pattern, uint32_t options, error *err)
{
    int code;
    PCRE2_SIZE offset;
    stage->pattern = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | options,
                                   &code, &offset, nullptr);
    if (!stage->pattern) {
        PCRE2_UCHAR reason[200];
        pcre2_get_error_message(code, reason, sizeof reason);
        return error_set(err, ERR_UNSUPPORTED, "the Split pattern fails at byte %zu: %s",
                         (size_t)offset, (const char *)reason);
    }
    stage->has_machine_code = pcre2_jit_compile(stage->pattern, PCRE2_JIT_COMPLETE) == 0;
    return OK;
}

static status compile_regex(split_stage *stage, const char *pattern, error *err)
{
    return compile(stage, pattern, PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, err);
}

/* Patterns are written for Oniguruma. Returns the first construct that PCRE2 would accept and read
 * differently, or nullptr. */
static const char *find_foreign_syntax(const char *pattern)
{
    bool in_class = false;
    for (const char *at = pattern; at[0] && at[1]; at++) {
        if (at[0] == '\\') {
            const bool is_property = (at[1] == 'p' || at[1] == 'P') && at[2] == '{';
            const size_t name_length = is_property ? strcspn(at + 3, "}") : 0;
            if (strchr("wWbBhHvVQ", at[1]) || name_length > 2) /* a script, not a category */
                return at;
            at += is_property && at[3 + name_length] ? 3 + name_length : 1;
        } else if (in_class) {
            if (at[0] == '[' || strncmp(at, "&&", 2) == 0)
                return at;
            in_class = at[0] != ']';
        } else if (strncmp(at, "}+", 2) == 0 || strncmp(at, "{,", 2) == 0 ||
                   strncmp(at, "(?m", 3) == 0) {
            return at;
        } else {
            in_class = at[0] == '[';
        }
    }
    return nullptr;
}

static status read_split(split_stage *stage, const json_t *spec, error *err)
{
    static const char *const behaviors[] = {
        [SPLIT_ISOLATED] = "Isolated",
        [SPLIT_REMOVED] = "Removed",
        [SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
        [SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
        [SPLIT_CONTIGUOUS] = "Contiguous",
    };
    const char *behavior = json_string_value(json_member(spec, "behavior"));
    const char *regex = json_string_value(json_member(json_member(spec, "pattern"), "Regex"));
    const char *literal = json_string_value(json_member(json_member(spec, "pattern"), "String"));
    size_t known = 0;
    while (behavior && known < COUNT_OF(behaviors) && strcmp(behavior, behaviors[known]) != 0)
        known++;
    if (!behavior || known == COUNT_OF(behaviors) || (!regex && !literal))
        return error_set(err, ERR_INPUT, "a Split needs a pattern and a known behavior");
    stage->behavior = (split_behavior)known;
    stage->invert = json_is_true(json_member(spec, "invert"));
    if (literal)
        return compile(stage, literal, PCRE2_LITERAL, err);
    const char *foreign = find_foreign_syntax(regex);
    if (foreign)
        return error_set(err, ERR_UNSUPPORTED, "the Split pattern is not supported from \"%.20s\"",
                         foreign);
    return compile_regex(stage, regex, err);
}

static status read_metaspace(split_stage *stage, const json_t *spec, error *err)
{
    static const char *const schemes[] = {
        [PREFIX_NEVER] = "never", [PREFIX_FIRST] = "first", [PREFIX_ALWAYS] = "always"};
    const char *replacement = json_string_value(json_member(spec, "replacement"));
    if (!replacement || strcmp(replacement, SPACE_MARK) != 0)
        return error_set(err, ERR_UNSUPPORTED, "Metaspace may only turn spaces into " SPACE_MARK);
    const char *scheme = json_string_value(json_member(spec, "prepend_scheme"));
    if (!scheme) /* older files */
        scheme = json_is_false(json_member(spec, "add_prefix_space")) ? "never" : "always";
    size_t known = 0;
    while (known < COUNT_OF(schemes) && strcmp(scheme, schemes[known]) != 0)
        known++;
    if (known == COUNT_OF(schemes))
        return error_set(err, ERR_INPUT, "prepend_scheme must be never, first or always");
    stage->prefix = (prefix_rule)known;
    if (json_is_false(json_member(spec, "split")))
        return OK;
    stage->behavior = SPLIT_MERGED_WITH_NEXT;
    return compile_regex(stage, "[ " SPACE_MARK "]", err);
}

/* Gemma's Split looks for the spaces that its normalizer has already replaced. */
static bool only_splits_at_spaces(const json_t *spec)
{
    const char *literal = json_string_value(json_member(json_member(spec, "pattern"), "String"));
    return literal && strcmp(literal, " ") == 0 && !json_is_true(json_member(spec, "invert"));
}

static status read_step(splitter *self, const json_t *spec, bool spaces_are_marks, error *err)
{
    const char *type = json_string_value(json_member(spec, "type"));
    type = type ? type : "(no type)";
    if (strcmp(type, "Sequence") == 0) {
        const json_t *steps = json_member(spec, "pretokenizers");
        for (size_t i = 0; i < json_array_size(steps); i++)
            TRY(read_step(self, json_array_get(steps, i), spaces_are_marks, err));
        return OK;
    }
    if (self->is_byte_level || self->has_metaspace || self->stage_count == SPLITTER_MAX_STAGES)
        return error_set(err, ERR_UNSUPPORTED,
                         "ByteLevel or Metaspace must be the last of at most %d pre-tokenizers",
                         SPLITTER_MAX_STAGES);
    const bool is_split = strcmp(type, "Split") == 0;
    if (spaces_are_marks && is_split && only_splits_at_spaces(spec))
        return OK;
    if (spaces_are_marks && (is_split || strcmp(type, "ByteLevel") == 0))
        return error_set(err, ERR_UNSUPPORTED, "this %s is not supported after Replace", type);
    split_stage *stage = &self->stages[self->stage_count++];
    if (is_split)
        return read_split(stage, spec, err);
    if (strcmp(type, "Metaspace") == 0) {
        self->has_metaspace = true;
        return read_metaspace(stage, spec, err);
    }
    if (strcmp(type, "Digits") == 0) {
        const bool individual = json_is_true(json_member(spec, "individual_digits"));
        return compile_regex(stage, individual ? DIGIT_PATTERN : DIGIT_PATTERN "+", err);
    }
    if (strcmp(type, "ByteLevel") != 0)
        return error_set(err, ERR_UNSUPPORTED, "the pre-tokenizer %s is not supported", type);
    self->is_byte_level = true;
    stage->prefix =
        json_is_true(json_member(spec, "add_prefix_space")) ? PREFIX_ALWAYS : PREFIX_NEVER;
    if (!json_is_false(json_member(spec, "use_regex")))
        return compile_regex(stage, BYTE_LEVEL_PATTERN, err);
    if (stage->prefix == PREFIX_NEVER) /* nothing is left for this stage to do */
        self->stage_count--;
    return OK;
}

status splitter_read(splitter *self, const json_t *spec, bool spaces_are_marks, error *err)
{
    if (spec)
        TRY(read_step(self, spec, spaces_are_marks, err));
    if (!self->is_byte_level && !self->has_metaspace && !spaces_are_marks)
        return error_set(
            err, ERR_UNSUPPORTED,
            "it has no ByteLevel pre-tokenizer, and does not turn spaces into " SPACE_MARK);
    return OK;
}

prefix_rule splitter_prefix(const splitter *self)
{
    return self->stage_count > 0 ? self->stages[self->stage_count - 1].prefix : PREFIX_NEVER;
}

void splitter_free(splitter *self)
{
    for (size_t i = 0; i < self->stage_count; i++)
        pcre2_code_free(self->stages[i].pattern);
}

status split_scratch_init(split_scratch *self, error *err)
{
    self->match = pcre2_match_data_create(1, nullptr);
    self->context = pcre2_match_context_create(nullptr);
    if (!self->match || !self->context)
        return error_memory(err, "preparing the tokenizer");
    /* nullptr, where there is no JIT, selects the default stack. */
    self->stack = pcre2_jit_stack_create(MIB / 32, 16 * MIB, nullptr);
    pcre2_jit_stack_assign(self->context, nullptr, self->stack);
    return OK;
}

void split_scratch_free(split_scratch *self)
{
    pcre2_match_data_free(self->match);
    pcre2_match_context_free(self->context);
    pcre2_jit_stack_free(self->stack);
    buffer_free(&self->subject);
}

/* The text to match: `text` itself, or a copy with stand-ins. nullptr when memory runs out. */
static const char *make_subject(buffer *copy, const char *text, size_t length)
{
    buffer_truncate(copy, 0);
    for (size_t at = 0; at < length;) {
        if ((unsigned char)text[at] < 0x80) {
            at += utf8_ascii_length(text + at, length - at);
            continue;
        }
        const size_t start = at;
        const int32_t stand_in = unicode_stand_in(utf8_next(text, &at));
        if (stand_in && copy->size == 0)
            buffer_append(copy, text, length);
        if (copy->failed)
            return nullptr;
        if (stand_in)
            utf8proc_encode_char(stand_in, (uint8_t *)copy->data + start);
    }
    return copy->size > 0 ? copy->data : text;
}

typedef struct {
    const split_stage *stage;
    buffer *pieces;
    bool after_match;
} piece_list;

static void add_piece(piece_list *list, size_t start, size_t end, bool matched)
{
    const split_behavior behavior = list->stage->behavior;
    const bool is_match = matched != list->stage->invert, after_match = list->after_match;
    list->after_match = is_match;
    if (behavior == SPLIT_REMOVED && is_match)
        return;
    const bool joins = (behavior == SPLIT_MERGED_WITH_PREVIOUS && is_match && !after_match) ||
                       (behavior == SPLIT_MERGED_WITH_NEXT && !is_match && after_match) ||
                       (behavior == SPLIT_CONTIGUOUS && is_match == after_match);
    if (joins && list->pieces->size > 0) {
        ((token_span *)(list->pieces->data + list->pieces->size))[-1].end = (uint32_t)end;
        return;
    }
    token_span *piece = buffer_grow(list->pieces, sizeof *piece);
    if (piece)
        *piece = (token_span){(uint32_t)start, (uint32_t)end};
}

static int find_match(const split_stage *stage, split_scratch *scratch, const char *subject,
                      size_t length, size_t from)
{
    return (stage->has_machine_code ? pcre2_jit_match : pcre2_match)(
        stage->pattern, (PCRE2_SPTR)subject, length, from, PCRE2_NO_UTF_CHECK, scratch->match,
        scratch->context);
}

status split_text(const split_stage *stage, split_scratch *scratch, const char *text, size_t length,
                  buffer *pieces, error *err)
{
    const char *subject = stage->pattern ? make_subject(&scratch->subject, text, length) : text;
    if (!subject)
        return error_memory(err, "splitting text into words");
    /* Enough for any pattern that backtracks a few times over each byte. */
    pcre2_set_match_limit(scratch->context, (uint32_t)MIN(16 * (MIB + length), UINT32_MAX));
    const PCRE2_SIZE *match = pcre2_get_ovector_pointer(scratch->match);
    piece_list list = {.stage = stage, .pieces = pieces};
    buffer_truncate(pieces, 0);
    size_t done = 0, last_end = SIZE_MAX;
    for (size_t from = 0; stage->pattern && from < length;) {
        const int result = find_match(stage, scratch, subject, length, from);
        if (result == PCRE2_ERROR_NOMATCH)
            break;
        if (result < 0)
            return error_set(err, ERR_INPUT, "the tokenizer's pattern is too costly on this text");
        if (match[1] == last_end) { /* an empty match, touching the last one */
            utf8_next(subject, &from);
            continue;
        }
        if (match[0] > done)
            add_piece(&list, done, match[0], false);
        add_piece(&list, match[0], match[1], true);
        from = done = last_end = match[1];
    }
    if (done < length)
        add_piece(&list, done, length, false);
    return pieces->failed ? error_memory(err, "splitting text into words") : OK;
}
