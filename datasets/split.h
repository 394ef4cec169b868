/* A `split` as the `datasets` library writes it: "train", "train[:20%]", "test[-100:]". */
#ifndef VULKORA_DATASETS_SPLIT_H
#define VULKORA_DATASETS_SPLIT_H

#include "base/error.h"

#include <stdint.h>

typedef struct {
    bool given, percent;
    int64_t value; /* negative counts from the end */
} split_bound;

typedef struct {
    char name[64];
    split_bound from, to;
} split_spec;

status split_parse(const char *text, split_spec *out, error *err);

/* Whether the bounds depend on the number of rows. */
bool split_needs_count(const split_spec *split);

/* The rows [first, end) of `count`, which may be INT64_MAX where it is not needed. */
void split_range(const split_spec *split, int64_t count, int64_t *first, int64_t *end);

#endif
