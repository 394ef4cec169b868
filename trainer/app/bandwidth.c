#include "app/bandwidth.h"

#include "base/numbers.h"
#include "base/system.h"

constexpr size_t LINE_WORDS = 8;
constexpr size_t PIECE_LINES =
    16381; /* about 1 MiB; odd, so that pieces fall on other cache sets */
constexpr int PIECES = 512;
constexpr int ROUNDS = 5;
constexpr int STREAM_LIMIT = 4; /* some processors read several runs at once faster than one */

/* One word brings its whole line. */
static uint64_t read_pieces(const uint64_t *words, int streams)
{
    uint64_t sum = 0;
    for (size_t line = 0; line < PIECE_LINES; line++)
        for (int i = 0; i < streams; i++)
            sum += words[(i * PIECE_LINES + line) * LINE_WORDS];
    return sum;
}

status bandwidth_measure(int threads, double *out, error *err)
{
    const size_t piece_words = PIECE_LINES * LINE_WORDS, bytes = PIECES * piece_words * 8;
    uint64_t *words = pages_alloc(bytes);
    if (!words)
        return error_memory(err, "measuring the memory's speed");
    memset(words, 1, bytes);
    *out = 0;
    for (int round = 0; round < 2 * ROUNDS; round++) {
        const int streams = round % 2 ? STREAM_LIMIT : 1;
        const double start = clock_seconds();
        uint64_t sum = 0;
#pragma omp parallel for num_threads(threads) schedule(static) reduction(+ : sum)
        for (int piece = 0; piece < PIECES; piece += streams)
            sum += read_pieces(words + piece * piece_words, streams);
        const double speed = (double)bytes / (clock_seconds() - start);
        *out = sum != 0 ? MAX(*out, speed) : *out; /* using the sum keeps the reads */
    }
    pages_free(words, bytes);
    return OK;
}
