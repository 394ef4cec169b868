/* Hashes and seeded random numbers, the same on every machine. Not for cryptography. */
#ifndef VULKORA_BASE_RANDOM_H
#define VULKORA_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* Folds `value` into a running hash, with SplitMix64's finalizer. */
static inline uint64_t hash_combine(uint64_t hash, uint64_t value)
{
    uint64_t z = hash + 0x9e3779b97f4a7c15u * (value + 1);
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* Counter-based: start one as (random_stream){.seed = seed}. */
typedef struct {
    uint64_t seed, counter;
} random_stream;

static inline uint64_t random_bits(random_stream *stream)
{
    return hash_combine(stream->seed, stream->counter++);
}

uint64_t random_below(random_stream *stream, uint64_t bound); /* in [0, bound) */
double random_uniform(random_stream *stream);                 /* in [0, 1) */
double random_normal(random_stream *stream);

#endif
