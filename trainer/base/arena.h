/* Many allocations with one lifetime. A zeroed arena is empty and ready. Not thread-safe. */
#ifndef VULKORA_BASE_ARENA_H
#define VULKORA_BASE_ARENA_H

#include "base/error.h"

#include <stddef.h>

typedef struct arena_block arena_block;

typedef struct {
    arena_block *newest;
} arena;

/* `count` zeroed items of `size` bytes, aligned for any type. These return nullptr when memory runs
 * out. */
void *arena_alloc(arena *pool, size_t count, size_t size);
char *arena_copy_text(arena *pool, const char *text, size_t length); /* adds a terminator */

[[gnu::format(printf, 2, 3)]]
char *arena_format(arena *pool, const char *format, ...);

/* Ends every allocation, but keeps the newest block for reuse. */
void arena_reset(arena *pool);
void arena_free(arena *pool);

#endif
