#include "text/bpe/normalizer.h"

#include "base/json.h"
#include "base/numbers.h"
#include "text/bpe/unicode_gaps.h"
#include "text/bpe/vocabulary.h"
#include "text/utf8.h"

#include <stdlib.h>
#include <utf8proc.h>

constexpr int LONGEST_DECOMPOSITION = 18;
constexpr int CODE_BITS = 21;
constexpr int CLASS_SHIFT = 56;
constexpr int32_t SPACE_MARK_CODE = 0x2581;

/* One stretch that normalization changed. */
typedef struct {
    token_span input, output;
} edit;

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static status read_step(normalizer *self, const json_t *spec, error *err)
{
    static const struct {
        const char *name;
        int options;
    } forms[] = {
        {"NFC", UTF8PROC_COMPOSE},
        {"NFD", UTF8PROC_DECOMPOSE},
        {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
        {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT},
    };
    if (!spec)
        return OK;
    const char *type = json_string_value(json_member(spec, "type"));
    type = type ? type : "(no type)";
    if (strcmp(type, "Sequence") == 0) {
        const json_t *steps = json_member(spec, "normalizers");
        for (size_t i = 0; i < json_array_size(steps); i++)
            TRY(read_step(self, json_array_get(steps, i), err));
        return OK;
    }
    if (strcmp(type, "Replace") == 0) {
        self->marks_spaces = is_text(json_member(json_member(spec, "pattern"), "String"), " ") &&
                             is_text(json_member(spec, "content"), SPACE_MARK);
        if (!self->marks_spaces)
            return error_set(err, ERR_UNSUPPORTED, "Replace may only turn spaces into " SPACE_MARK);
        return OK;
    }
    if (strcmp(type, "Prepend") == 0) {
        if (self->prepends_space || !is_text(json_member(spec, "prepend"), SPACE_MARK))
            return error_set(err, ERR_UNSUPPORTED, "Prepend may only add one " SPACE_MARK);
        self->prepends_space = true;
        return OK;
    }
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (strcmp(type, forms[i].name) == 0) {
            if (self->marks_spaces)
                return error_set(err, ERR_UNSUPPORTED, "%s must come before Replace", type);
            /* A later form undoes an earlier one, except for its compatibility mappings. */
            self->options = (self->options & UTF8PROC_COMPAT) | forms[i].options | UTF8PROC_STABLE;
            return OK;
        }
    }
    return error_set(err, ERR_UNSUPPORTED, "the normalizer %s is not supported", type);
}

status normalizer_read(normalizer *self, const json_t *spec, error *err)
{
    TRY(read_step(self, spec, err));
    if (self->prepends_space && !self->marks_spaces)
        return error_set(err, ERR_UNSUPPORTED, "Prepend is supported only together with Replace");
    return OK;
}

bool normalizer_is_nfc(const normalizer *self)
{
    return self->options == (UTF8PROC_COMPOSE | UTF8PROC_STABLE);
}

static size_t decompose(const normalizer *self, int32_t code, int32_t *parts)
{
    if (code == SPACE_MARK_CODE && self->marks_spaces)
        code = ' ';
    return (size_t)utf8proc_decompose_char(code, parts, LONGEST_DECOMPOSITION,
                                           (utf8proc_option_t)self->options, nullptr);
}

typedef enum {
    STABLE,     /* unchanged, unless something attaches to it */
    DECOMPOSES, /* may change, but not together with what precedes it */
    ATTACHES,   /* may be composed with, or moved past, what precedes it */
    FROZEN,     /* unchanged, and nothing attaches to it */
} character_role;

static character_role role_of(const normalizer *self, int32_t code)
{
    if (code < 0x80)
        return STABLE;
    if (!self->options)
        return code == SPACE_MARK_CODE ? DECOMPOSES : STABLE;
    int32_t parts[LONGEST_DECOMPOSITION];
    decompose(self, code, parts);
    if (unicode_is_too_new_to_normalize(code))
        return FROZEN;
    const utf8proc_category_t category = utf8proc_category(parts[0]);
    const bool hangul_vowel = parts[0] >= 0x1161 && parts[0] <= 0x1175;
    const bool hangul_final = parts[0] >= 0x11a8 && parts[0] <= 0x11c2;
    if (category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC || hangul_vowel ||
        hangul_final)
        return ATTACHES;
    return parts[0] == code ? STABLE : DECOMPOSES;
}

static int compare_keys(const void *a, const void *b)
{
    const uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* Puts each run of combining marks in canonical order. utf8proc's own sort is quadratic. */
static void sort_marks(uint64_t *keys, size_t count)
{
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && keys[end] >> CLASS_SHIFT != 0)
            end++;
        if (end - start > 1)
            qsort(keys + start, end - start, sizeof *keys, compare_keys);
    }
}

/* Leaves the normal form of `stretch` in out->codes, as UTF-8. */
static bool normalize_stretch(const normalizer *self, const char *text, token_span stretch,
                              normalized_text *out)
{
    size_t count = 0;
    buffer_truncate(&out->keys, 0);
    for (size_t at = stretch.start; at < stretch.end;) {
        int32_t parts[LONGEST_DECOMPOSITION];
        const size_t part_count = decompose(self, utf8_next(text, &at), parts);
        for (size_t i = 0; i < part_count; i++, count++) {
            const uint64_t mark_class = (uint64_t)utf8proc_get_property(parts[i])->combining_class;
            const uint64_t key = mark_class << CLASS_SHIFT | count << CODE_BITS | parts[i];
            buffer_append(&out->keys, &key, sizeof key);
        }
    }
    buffer_truncate(&out->codes, 0);
    int32_t *codes = buffer_grow(&out->codes, (count + 1) * sizeof *codes);
    if (!codes || out->keys.failed)
        return false;
    uint64_t *keys = (uint64_t *)out->keys.data;
    sort_marks(keys, count);
    for (size_t i = 0; i < count; i++)
        codes[i] = (int32_t)(keys[i] & ((1u << CODE_BITS) - 1));
    buffer_truncate(&out->codes, (size_t)utf8proc_reencode(codes, (utf8proc_ssize_t)count,
                                                           (utf8proc_option_t)self->options));
    return true;
}

/* Finds, from `stretch->end` on, the next characters that normalization might change. */
static bool next_stretch(const normalizer *self, const char *text, size_t length,
                         token_span *stretch)
{
    size_t start = stretch->end, at = start;
    bool may_change = false;
    while (at < length) {
        size_t next = at;
        const character_role role = role_of(self, utf8_next(text, &next));
        if (may_change && role != ATTACHES)
            break;
        if (next == at + 1) { /* only the last of some ASCII can be attached to */
            next += utf8_ascii_length(text + next, length - next);
            start = next - 1;
        } else if (role != ATTACHES) {
            start = role == FROZEN ? next : at;
        }
        may_change = role == ATTACHES || role == DECOMPOSES;
        at = next;
    }
    *stretch = (token_span){(uint32_t)start, (uint32_t)at};
    return may_change;
}

bool normalize(const normalizer *self, const char *text, size_t length, bool continues,
               normalized_text *out)
{
    buffer_truncate(&out->copy, 0);
    buffer_truncate(&out->edits, 0);
    if (self->prepends_space && !continues) {
        buffer_append_text(&out->copy, " ");
        buffer_append(&out->edits, &(edit){.output.end = 1}, sizeof(edit));
    }
    size_t copied = 0;
    token_span stretch = {};
    while ((self->options || self->marks_spaces) && next_stretch(self, text, length, &stretch)) {
        if (!normalize_stretch(self, text, stretch, out))
            return false;
        const buffer *normal = &out->codes;
        if (normal->size == stretch.end - stretch.start &&
            memcmp(normal->data, text + stretch.start, normal->size) == 0)
            continue;
        buffer_append(&out->copy, text + copied, stretch.start - copied);
        const size_t start = out->copy.size;
        buffer_append(&out->copy, normal->data, normal->size);
        const edit change = {stretch, {(uint32_t)start, (uint32_t)out->copy.size}};
        buffer_append(&out->edits, &change, sizeof change);
        copied = stretch.end;
    }
    const bool changed = out->edits.size > 0;
    if (changed)
        buffer_append(&out->copy, text + copied, length - copied);
    out->text = changed ? out->copy.data : text;
    out->length = changed ? out->copy.size : length;
    return !out->copy.failed && !out->edits.failed;
}

/* Maps an offset of the output to the input. `*passed` counts the edits that end before it. An
 * offset inside an edit moves to the edit's start or end. */
static uint32_t restore_offset(const normalized_text *self, size_t *passed, uint32_t offset,
                               bool is_end)
{
    const edit *edits = (const edit *)self->edits.data;
    const size_t count = self->edits.size / sizeof *edits;
    while (*passed < count && edits[*passed].output.end <= offset)
        ++*passed;
    if (*passed < count && edits[*passed].output.start < offset)
        return is_end ? edits[*passed].input.end : edits[*passed].input.start;
    return *passed == 0 ? offset
                        : offset - edits[*passed - 1].output.end + edits[*passed - 1].input.end;
}

void normalized_restore_spans(const normalized_text *self, token_span *spans, size_t count)
{
    size_t before_start = 0, before_end = 0;
    for (size_t i = 0; self->edits.size > 0 && i < count; i++) {
        spans[i].start = restore_offset(self, &before_start, spans[i].start, false);
        spans[i].end = restore_offset(self, &before_end, spans[i].end, true);
    }
}

void normalized_free(normalized_text *self)
{
    buffer_free(&self->copy);
    buffer_free(&self->edits);
    buffer_free(&self->keys);
    buffer_free(&self->codes);
}
