#include "base/random.h"

#include "base/numbers.h"

#include <math.h>

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, MIN(sizeof word, size - done));
        hash = hash_combine(hash, word);
    }
    return hash_combine(hash, size);
}

uint64_t random_below(random_stream *stream, uint64_t bound)
{
    return random_bits(stream) % bound;
}

double random_uniform(random_stream *stream)
{
    return (double)(random_bits(stream) >> 11) * 0x1p-53;
}

double random_normal(random_stream *stream)
{
    const double radius = sqrt(-2 * log(1 - random_uniform(stream)));
    return radius * cos(2 * M_PI * random_uniform(stream));
}
