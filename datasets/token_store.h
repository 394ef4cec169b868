/* Where tokenized examples are kept: in memory while they are few, then in an unlinked file. */
#ifndef VULKORA_DATASETS_TOKEN_STORE_H
#define VULKORA_DATASETS_TOKEN_STORE_H

#include "datasets/dataset.h"

/* Where a row was read: an index into the dataset's files, and a line or row number from 1. */
typedef struct {
    int32_t file;
    int64_t line;
} row_origin;

/* Everything that is kept about one example. */
typedef struct {
    token_example tokens;
    row_origin origin;
    bool continues_row;           /* the example before it is another turn of its conversation */
    int answer_start, answer_end; /* the tokens of the last trained turn */
    const char *question;         /* the message before that turn; may be empty */
    size_t question_size;
} example_record;

/* What stays in memory: 8 bytes an example. */
typedef struct {
    uint32_t place; /* in the store */
    unsigned length : 31;
    unsigned continues_row : 1;
} example_entry;

typedef struct {
    example_entry *items;
    size_t count, capacity;
    int64_t targets; /* of all its examples */
} example_list;

/* The labels, but for the first token's, which nothing predicts. */
int count_targets(const int32_t *labels, int length);

/* A zeroed store is empty and ready. */
typedef struct {
    buffer tail;      /* the bytes after `spilled` */
    uint64_t spilled; /* the bytes in the file, which exists if there are any */
    int descriptor;
    uint64_t fingerprint; /* of every example's tokens and labels, in order */
} token_store;

/* Appends the record's stored form to `out`. Threads do this into buffers of their own. */
void record_pack(const example_record *record, buffer *out);

/* Takes in `size` bytes of packed records, and lists them in `examples`. */
status token_store_append(token_store *self, const char *packed, size_t size,
                          example_list *examples, error *err);

/* Lists one of `from`'s examples in `to`, and moves its targets. The caller takes it off `from`. */
status token_store_move(const token_store *self, example_entry entry, example_list *from,
                        example_list *to, error *err);

/* Fills two arrays of entry.length. Allocates nothing. */
status token_store_read(const token_store *self, example_entry entry, int32_t *ids, int32_t *labels,
                        error *err);

/* The whole record, whose pointers are into `memory`. */
status token_store_read_record(const token_store *self, example_entry entry, buffer *memory,
                               example_record *out, error *err);

void token_store_free(token_store *self);

#endif
