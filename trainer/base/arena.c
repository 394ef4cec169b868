#include "base/arena.h"

#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int BLOCK_BYTES = 64 * 1024;

struct arena_block {
    arena_block *older;
    size_t used, capacity;
    alignas(max_align_t) unsigned char bytes[];
};

void *arena_alloc(arena *pool, size_t count, size_t size)
{
    if (size != 0 && count > SIZE_MAX / 2 / size)
        return nullptr;
    const size_t bytes = ROUND_UP(count * size, alignof(max_align_t));
    arena_block *block = pool->newest;
    if (!block || block->capacity - block->used < bytes) {
        const size_t capacity = MAX(bytes, (size_t)BLOCK_BYTES);
        block = calloc(1, sizeof *block + capacity);
        if (!block)
            return nullptr;
        block->older = pool->newest;
        block->capacity = capacity;
        pool->newest = block;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

char *arena_copy_text(arena *pool, const char *text, size_t length)
{
    char *copy = arena_alloc(pool, length + 1, 1);
    if (copy && length > 0)
        memcpy(copy, text, length);
    return copy;
}

char *arena_format(arena *pool, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(nullptr, 0, format, args);
    va_end(args);
    char *text = length < 0 ? nullptr : arena_alloc(pool, (size_t)length + 1, 1);
    if (text) {
        va_start(args, format);
        vsnprintf(text, (size_t)length + 1, format, args);
        va_end(args);
    }
    return text;
}

static void free_blocks(arena_block *block)
{
    while (block) {
        arena_block *older = block->older;
        free(block);
        block = older;
    }
}

void arena_reset(arena *pool)
{
    arena_block *kept = pool->newest;
    if (!kept)
        return;
    free_blocks(kept->older);
    memset(kept->bytes, 0, kept->used);
    kept->older = nullptr;
    kept->used = 0;
}

void arena_free(arena *pool)
{
    free_blocks(pool->newest);
    pool->newest = nullptr;
}
