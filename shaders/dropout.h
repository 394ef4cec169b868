/* The dropout mask, in the language that C and GLSL share, so that every back end drops alike. */
#ifndef VULKORA_SHADERS_DROPOUT_H
#define VULKORA_SHADERS_DROPOUT_H

#ifdef VULKAN /* defined by the GLSL compiler */
#define DROPOUT_FUNCTION
#define dropout_word uint
#else
#include <stdint.h>
#define DROPOUT_FUNCTION static inline
typedef uint32_t dropout_word;
#endif

/* `row_key` hashes the seed, the step and the token's prefix; `module_key` names the adapter.
 * `threshold` is the dropout probability times 2^32. The mixer is MurmurHash3's finalizer. */
DROPOUT_FUNCTION bool dropout_keeps(dropout_word row_key, dropout_word module_key, dropout_word col,
                                    dropout_word threshold)
{
    dropout_word hash = (row_key ^ module_key) + col * 0x9e3779b9u;
    hash = (hash ^ (hash >> 16)) * 0x85ebca6bu;
    hash = (hash ^ (hash >> 13)) * 0xc2b2ae35u;
    return (hash ^ (hash >> 16)) >= threshold;
}

#endif
