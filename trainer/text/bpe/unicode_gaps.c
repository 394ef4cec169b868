#include "text/bpe/unicode_gaps.h"

#include "base/numbers.h"

#include <stdlib.h>

typedef struct {
    int32_t first, last, stand_in;
} code_range;

#include "text/bpe/unicode_tables.inc"

static int compare_to_range(const void *key, const void *item)
{
    const int32_t code = *(const int32_t *)key;
    const code_range *range = item;
    return (code > range->last) - (code < range->first);
}

static const code_range *find_range(int32_t code, const code_range *ranges, size_t count)
{
    const bool is_cjk_or_hangul = code >= 0x3400 && code <= 0xd7ff && (code >> 12) != 0xa;
    if (code < ranges[0].first || is_cjk_or_hangul) /* common, and in neither table */
        return nullptr;
    return bsearch(&code, ranges, count, sizeof *ranges, compare_to_range);
}

int32_t unicode_stand_in(int32_t code)
{
    const code_range *range = find_range(code, stand_ins, COUNT_OF(stand_ins));
    return range ? range->stand_in : 0;
}

bool unicode_is_too_new_to_normalize(int32_t code)
{
    return find_range(code, too_new_to_normalize, COUNT_OF(too_new_to_normalize)) != nullptr;
}
