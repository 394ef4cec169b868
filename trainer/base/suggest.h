/* "Did you mean ...?" Start with (suggestion){.typed = word}, then offer each known name. */
#ifndef VULKORA_BASE_SUGGEST_H
#define VULKORA_BASE_SUGGEST_H

#include <stddef.h>

typedef struct {
    const char *typed;
    const char *best; /* the nearest name offered, or nullptr while none is near */
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *self, const char *name);

#endif
