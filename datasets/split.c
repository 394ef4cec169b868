#include "datasets/split.h"

#include "base/numbers.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

static bool skip(const char **at, char character)
{
    *at += strspn(*at, " ");
    if (**at != character)
        return false;
    ++*at;
    return true;
}

static bool parse_bound(const char **at, split_bound *out)
{
    char *end = nullptr;
    errno = 0;
    out->value = strtoll(*at, &end, 10);
    out->given = end != *at;
    *at = end;
    out->percent = out->given && skip(at, '%');
    return errno == 0 && (!out->percent || (out->value >= -100 && out->value <= 100));
}

status split_parse(const char *text, split_spec *out, error *err)
{
    *out = (split_spec){};
    const char *at = text + strspn(text, " ");
    size_t length = 0;
    while (length + 1 < sizeof out->name && *at &&
           (isalnum((unsigned char)*at) || strchr("_.-", *at)))
        out->name[length++] = *at++;
    bool valid = length > 0;
    if (skip(&at, '['))
        valid = valid && parse_bound(&at, &out->from) && skip(&at, ':') &&
                parse_bound(&at, &out->to) && skip(&at, ']');
    if (!valid || !skip(&at, '\0'))
        return error_set(err, ERR_INPUT,
                         "split is \"%s\"; write a name with at most one slice, as in train, "
                         "train[:20%%] or train[100:200], and give each split an entry of its own",
                         text);
    return OK;
}

bool split_needs_count(const split_spec *split)
{
    return split->from.percent || split->to.percent || split->from.value < 0 || split->to.value < 0;
}

/* A share goes to the nearest row, and a tie to the even one. */
static int64_t bound_row(split_bound bound, int64_t count)
{
    int64_t row = bound.value;
    if (bound.percent)
        row = (int64_t)nearbyint((double)bound.value * (double)count / 100);
    return row < 0 ? MAX(count + row, 0) : MIN(row, count);
}

void split_range(const split_spec *split, int64_t count, int64_t *first, int64_t *end)
{
    *first = split->from.given ? bound_row(split->from, count) : 0;
    *end = split->to.given ? bound_row(split->to, count) : count;
}
