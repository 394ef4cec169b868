#include "base/suggest.h"

#include "base/numbers.h"

#include <ctype.h>

constexpr int LONGEST_NAME = 64;

/* Insertions, deletions, substitutions and swaps of neighbours, ignoring letter case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            const size_t differs =
                tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void suggestion_offer(suggestion *self, const char *name)
{
    const size_t typed_length = strlen(self->typed), name_length = strlen(name);
    if (typed_length > LONGEST_NAME || name_length > LONGEST_NAME)
        return;
    const size_t distance = edit_distance(self->typed, typed_length, name, name_length);
    if (distance <= 1 + typed_length / 4 && (!self->best || distance < self->distance)) {
        self->best = name;
        self->distance = distance;
    }
}
