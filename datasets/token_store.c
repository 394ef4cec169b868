/* A packed record is a header, the tokens, the labels if they are needed, and the question. A
 * label is nearly always its own token or NO_LOSS, which a bit of the token then tells. */
#include "datasets/token_store.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/random.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

constexpr int RECORD_UNIT = 16; /* places count these, so 32 bits reach 64 GiB */
constexpr size_t TAIL_LIMIT = 16 * MIB;
constexpr uint32_t TRAINED_BIT = 0x80000000u;

typedef struct {
    example_entry entry;
    uint64_t hash;
    int64_t line;
    int32_t file, targets;
    int32_t answer_start, answer_end;
    uint32_t question_size;
    uint32_t arrays; /* 1, or 2 with the labels */
    uint32_t size;   /* of the whole record */
} record_header;

static bool example_list_add(example_list *self, example_entry entry, int targets)
{
    if (self->count == self->capacity) {
        const size_t capacity = 2 * self->capacity + 64;
        example_entry *items = realloc(self->items, capacity * sizeof *items);
        if (!items)
            return false;
        self->items = items;
        self->capacity = capacity;
    }
    self->items[self->count++] = entry;
    self->targets += targets;
    return true;
}

int count_targets(const int32_t *labels, int length)
{
    int targets = 0;
    for (int i = 1; i < length; i++)
        targets += labels[i] != NO_LOSS;
    return targets;
}

static record_header describe_record(const example_record *record)
{
    const token_example *tokens = &record->tokens;
    record_header header = {
        .entry = {.length = (unsigned)tokens->length & INT32_MAX,
                  .continues_row = record->continues_row},
        .line = record->origin.line,
        .file = record->origin.file,
        .targets = count_targets(tokens->labels, tokens->length),
        .answer_start = record->answer_start,
        .answer_end = record->answer_end,
        .question_size = (uint32_t)record->question_size,
        .arrays = 1,
    };
    for (int i = 0; i < tokens->length; i++)
        if (tokens->labels[i] != NO_LOSS && tokens->labels[i] != tokens->input_ids[i])
            header.arrays = 2;
    const size_t arrays_size = header.arrays * sizeof(int32_t) * (size_t)tokens->length;
    header.size =
        (uint32_t)ROUND_UP(sizeof header + arrays_size + record->question_size, RECORD_UNIT);
    return header;
}

void record_pack(const example_record *record, buffer *out)
{
    const token_example *tokens = &record->tokens;
    record_header header = describe_record(record);
    char *packed = buffer_grow(out, header.size);
    if (!packed)
        return;
    memset(packed + header.size - RECORD_UNIT, 0, RECORD_UNIT);
    uint32_t *words = (uint32_t *)(packed + sizeof header);
    for (int i = 0; i < tokens->length; i++)
        words[i] =
            (uint32_t)tokens->input_ids[i] | (tokens->labels[i] != NO_LOSS ? TRAINED_BIT : 0);
    const size_t array_size = sizeof(int32_t) * (size_t)tokens->length;
    if (header.arrays == 2)
        memcpy(words + tokens->length, tokens->labels, array_size);
    if (record->question_size > 0)
        memcpy((char *)words + header.arrays * array_size, record->question, record->question_size);
    header.hash = hash_bytes(record->continues_row, words, header.arrays * array_size);
    memcpy(packed, &header, sizeof header);
}

/* Not /tmp, which is often held in memory. */
static const char *spill_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

static status spill_failed(error *err)
{
    return error_set(err, ERR_IO,
                     "cannot keep the tokenized data in %s: %s; set TMPDIR to a folder with room",
                     spill_folder(), strerror(errno));
}

static status create_spill_file(token_store *self, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/vulkora-tokens-XXXXXX", spill_folder()));
    self->descriptor = mkstemp(path.text);
    if (self->descriptor < 0)
        return spill_failed(err);
    unlink(path.text);
    return OK;
}

static status spill_tail(token_store *self, error *err)
{
    if (self->spilled == 0)
        TRY(create_spill_file(self, err));
    for (size_t done = 0; done < self->tail.size;) {
        const ssize_t written =
            write(self->descriptor, self->tail.data + done, self->tail.size - done);
        if (written < 0 && errno != EINTR) {
            const status st = spill_failed(err);
            if (self->spilled == 0)
                close(self->descriptor);
            return st;
        }
        done += (size_t)MAX(written, 0);
    }
    self->spilled += self->tail.size;
    buffer_truncate(&self->tail, 0);
    return OK;
}

status token_store_append(token_store *self, const char *packed, size_t size,
                          example_list *examples, error *err)
{
    const uint64_t start = self->spilled + self->tail.size;
    if ((start + size) / RECORD_UNIT > UINT32_MAX)
        return error_set(err, ERR_UNSUPPORTED,
                         "the tokenized data passes the limit of 64 GiB; use a slice of it");
    for (size_t offset = 0; offset < size;) {
        record_header header;
        memcpy(&header, packed + offset, sizeof header);
        header.entry.place = (uint32_t)((start + offset) / RECORD_UNIT);
        if (!example_list_add(examples, header.entry, header.targets))
            return error_memory(err, "listing the examples");
        self->fingerprint = hash_combine(self->fingerprint, header.hash);
        offset += header.size;
    }
    buffer_append(&self->tail, packed, size);
    if (self->tail.failed)
        return error_memory(err, "keeping the tokenized data");
    return self->tail.size > TAIL_LIMIT ? spill_tail(self, err) : OK;
}

/* A record is wholly in the file or wholly in the tail. */
static status read_bytes(const token_store *self, example_entry entry, size_t offset, void *out,
                         size_t size, error *err)
{
    const uint64_t record = (uint64_t)entry.place * RECORD_UNIT;
    if (record >= self->spilled)
        memcpy(out, self->tail.data + (record - self->spilled) + offset, size);
    else if (pread(self->descriptor, out, size, (off_t)(record + offset)) != (ssize_t)size)
        return spill_failed(err);
    return OK;
}

status token_store_move(const token_store *self, example_entry entry, example_list *from,
                        example_list *to, error *err)
{
    record_header header;
    TRY(read_bytes(self, entry, 0, &header, sizeof header, err));
    from->targets -= header.targets;
    return example_list_add(to, entry, header.targets) ? OK
                                                       : error_memory(err, "listing the examples");
}

status token_store_read(const token_store *self, example_entry entry, int32_t *ids, int32_t *labels,
                        error *err)
{
    record_header header;
    const size_t array_size = sizeof(int32_t) * (size_t)entry.length;
    TRY(read_bytes(self, entry, 0, &header, sizeof header, err));
    TRY(read_bytes(self, entry, sizeof header, ids, array_size, err));
    for (int i = 0; i < entry.length; i++) {
        const uint32_t word = (uint32_t)ids[i];
        ids[i] = (int32_t)(word & ~TRAINED_BIT);
        labels[i] = word & TRAINED_BIT ? ids[i] : NO_LOSS;
    }
    if (header.arrays == 2)
        TRY(read_bytes(self, entry, sizeof header + array_size, labels, array_size, err));
    return OK;
}

status token_store_read_record(const token_store *self, example_entry entry, buffer *memory,
                               example_record *out, error *err)
{
    record_header header;
    TRY(read_bytes(self, entry, 0, &header, sizeof header, err));
    const size_t array_size = sizeof(int32_t) * (size_t)entry.length;
    buffer_truncate(memory, 0);
    int32_t *ids = buffer_grow(memory, 2 * array_size + header.question_size);
    if (!ids)
        return error_memory(err, "reading an example");
    int32_t *labels = ids + entry.length;
    char *question = memory->data + 2 * array_size;
    *out = (example_record){
        .tokens = {entry.length, ids, labels},
        .origin = {header.file, header.line},
        .continues_row = entry.continues_row,
        .answer_start = header.answer_start,
        .answer_end = header.answer_end,
        .question = question,
        .question_size = header.question_size,
    };
    TRY(token_store_read(self, entry, ids, labels, err));
    return read_bytes(self, entry, sizeof header + header.arrays * array_size, question,
                      header.question_size, err);
}

void token_store_free(token_store *self)
{
    if (self->spilled > 0)
        close(self->descriptor);
    buffer_free(&self->tail);
    *self = (token_store){};
}
