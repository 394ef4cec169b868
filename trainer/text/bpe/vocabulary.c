#include "text/bpe/vocabulary.h"

#include "base/numbers.h"
#include "base/random.h"

#include <stdlib.h>

/* Printable Latin-1 bytes spell themselves. The other 68 take U+0100 onward, in order: 0x00 to
 * 0x20, 0x7f to 0xa0, and 0xad. Returns -1 for a character outside this alphabet. */
static int spelled_byte(unsigned code)
{
    if (code < 0x100)
        return code <= 0x20 || (code >= 0x7f && code <= 0xa0) || code == 0xad ? -1 : (int)code;
    const int index = (int)code - 0x100;
    if (index <= 0x20)
        return index;
    if (index < 67)
        return index - 0x21 + 0x7f;
    return index == 67 ? 0xad : -1;
}

bool append_unspelled(buffer *out, const char *spelling, size_t length)
{
    const size_t before = out->size;
    char *bytes = buffer_grow(out, length);
    if (!bytes)
        return false;
    size_t count = 0;
    for (size_t at = 0; at < length; at++) {
        unsigned code = (unsigned char)spelling[at];
        if (code >= 0xe0) /* three bytes or more: beyond the alphabet */
            code = 0;
        else if (code >= 0x80)
            code = (code & 0x1f) << 6 | (spelling[++at] & 0x3f);
        const int byte = spelled_byte(code);
        if (byte < 0) {
            buffer_truncate(out, before);
            return false;
        }
        bytes[count++] = (char)byte;
    }
    buffer_truncate(out, before + count);
    return true;
}

/* The slot that holds these bytes, or the empty one where they belong. */
static size_t find_slot(const vocabulary *self, const char *bytes, size_t length)
{
    size_t slot = hash_bytes(0, bytes, length) & self->slot_mask;
    for (; self->slots[slot] != TOKEN_NONE; slot = (slot + 1) & self->slot_mask) {
        const token_place place = self->places[self->slots[slot]];
        if (place.length == length && memcmp(self->bytes.data + place.offset, bytes, length) == 0)
            break;
    }
    return slot;
}

int32_t vocabulary_find(const vocabulary *self, const char *bytes, size_t length)
{
    return self->slots[find_slot(self, bytes, length)];
}

/* Makes the bytes from `offset` on those of `id`. */
static status claim_bytes(vocabulary *self, int32_t id, size_t offset, error *err)
{
    if (self->bytes.failed)
        return error_memory(err, "reading the vocabulary");
    self->places[id] = (token_place){(uint32_t)offset, (uint32_t)(self->bytes.size - offset)};
    self->size = MAX(self->size, (size_t)id + 1);
    return OK;
}

status vocabulary_define(vocabulary *self, int32_t id, const char *bytes, size_t length, error *err)
{
    const size_t offset = self->bytes.size;
    buffer_append(&self->bytes, bytes, length);
    return claim_bytes(self, id, offset, err);
}

status vocabulary_define_unmarked(vocabulary *self, int32_t id, const char *text, error *err)
{
    const size_t offset = self->bytes.size;
    for (const char *mark; (mark = strstr(text, SPACE_MARK)); text = mark + SPACE_MARK_BYTES) {
        buffer_append(&self->bytes, text, (size_t)(mark - text));
        buffer_append_text(&self->bytes, " ");
    }
    buffer_append_text(&self->bytes, text);
    return claim_bytes(self, id, offset, err);
}

int fallback_byte(const char *spelling)
{
    if (strncmp(spelling, "<0x", 3) != 0 || strspn(spelling + 3, "0123456789ABCDEF") != 2 ||
        strcmp(spelling + 5, ">") != 0)
        return -1;
    return (int)strtol(spelling + 3, nullptr, 16);
}

static status read_token(vocabulary *self, int32_t id, const char *spelling, error *err)
{
    if (self->places[id].length > 0)
        return error_set(err, ERR_INPUT, "two tokens have the id %d; replace the file", id);
    const size_t offset = self->bytes.size;
    if (self->marks_spaces) {
        const int byte = fallback_byte(spelling);
        if (byte >= 0)
            return vocabulary_define(self, id, &(char){(char)byte}, 1, err);
        TRY(vocabulary_define_unmarked(self, id, spelling, err));
        if (strchr(spelling, ' ')) /* merging sees marks only */
            return OK;
    } else if (append_unspelled(&self->bytes, spelling, strlen(spelling))) {
        TRY(claim_bytes(self, id, offset, err));
    } else {
        return vocabulary_define(self, id, spelling, strlen(spelling), err);
    }
    self->slots[find_slot(self, self->bytes.data + offset, self->places[id].length)] = id;
    return OK;
}

static status allocate_tables(vocabulary *self, json_t *vocab, size_t spare_ids, error *err)
{
    size_t ids = json_object_size(vocab);
    size_t slots = 2;
    while (slots < 2 * ids)
        slots *= 2;
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
        const json_t *value = json_object_iter_value(at);
        const json_int_t id = json_integer_value(value);
        if (!json_is_integer(value) || id < 0 || id >= VOCABULARY_MAX_IDS)
            return error_set(err, ERR_INPUT, "the id of \"%.80s\" must be a number from 0 to %d",
                             json_object_iter_key(at), VOCABULARY_MAX_IDS - 1);
        ids = MAX(ids, (size_t)id + 1);
    }
    self->id_limit = ids + spare_ids;
    self->places = calloc(self->id_limit, sizeof *self->places);
    self->slots = malloc(slots * sizeof *self->slots);
    if (!self->places || !self->slots)
        return error_memory(err, "reading the vocabulary");
    memset(self->slots, 0xff, slots * sizeof *self->slots); /* TOKEN_NONE */
    self->slot_mask = slots - 1;
    return OK;
}

status vocabulary_read(vocabulary *self, json_t *vocab, size_t spare_ids, error *err)
{
    TRY(allocate_tables(self, vocab, spare_ids, err));
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
        const int32_t id = (int32_t)json_integer_value(json_object_iter_value(at));
        TRY(read_token(self, id, json_object_iter_key(at), err));
    }
    return OK;
}

void vocabulary_free(vocabulary *self)
{
    buffer_free(&self->bytes);
    free(self->places);
    free(self->slots);
}
