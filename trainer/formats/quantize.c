/* Each function here writes one batch of blocks, in the layouts that blocks.c reads. */
#include "formats/quantize.h"

#include "formats/quantize_search.h"
#include "formats/weights.h"

#include <assert.h>

/* Codes, counted from the grid's lowest: a word holds four neighbours, a byte each. */
typedef uint32_t code_words[GROUP_LIMIT / 4][LANES];

constexpr uint32_t EACH_BYTE = 0x01010101;
constexpr uint32_t NIBBLES = 15 * EACH_BYTE;

ALWAYS_INLINE void put_half(uint8_t *to, uint16_t half)
{
    memcpy(to, &half, sizeof half);
}

ALWAYS_INLINE void put_word(uint8_t *to, uint32_t word)
{
    memcpy(to, &word, sizeof word);
}

ALWAYS_INLINE void round_to_codes(code_grid grid, const batch *b, const fit *chosen,
                                  code_words words)
{
    float inverses[LANES];
    EACH_LANE
        inverses[lane] = inverse_of(chosen->scale[lane]);
    for (int word = 0; word < grid.size / 4; word++) {
        EACH_LANE {
            uint32_t packed = 0;
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++) {
                const float x = b->values[4 * word + i][lane];
                const int32_t code = nearest(steps_to(grid, x, inverses[lane], chosen->least[lane]),
                                             grid.lowest, grid.highest);
                packed += (uint32_t)code << 8 * i;
            }
            words[word][lane] = packed + (uint32_t)-grid.lowest * EACH_BYTE;
        }
    }
}

/* Eight bits leave too little error for a search to pay. */
CLONED_FOR_AVX2 static void quantize_q8_0(const float *restrict values, uint8_t *restrict out)
{
    int32_t largest[LANES];
    uint16_t scales[LANES];
    float inverses[LANES];
    for (int block = 0; block < LANES; block++) {
        int32_t bits = 0;
#pragma GCC unroll 1 /* or GCC vectorizes across the blocks */
        for (int i = 0; i < 32; i++)
            bits = MAX(bits, magnitude_bits(values[32 * block + i]));
        largest[block] = bits;
    }
    EACH_LANE
        scales[lane] = stored_scale(f32_from_bits((uint32_t)largest[lane]) / 127);
    EACH_LANE
        inverses[lane] = inverse_of(f16_to_f32(scales[lane]));
    for (int block = 0; block < LANES; block++, values += 32, out += 34) {
        put_half(out, scales[block]);
        for (int i = 0; i < 32; i++)
            out[2 + i] = (uint8_t)nearest(values[i] * inverses[block], -127, 127);
    }
}

/* Q4_0 and Q5_0. Two trials lower a model's divergence by about a tenth from plain rounding. */
ALWAYS_INLINE void quantize_small(bool five_bits, const float *values, uint8_t *out)
{
    const int top = five_bits ? 16 : 8;
    const placement places[] = {{(float)top, 0}, {(float)top - 1, 0}};
    const code_grid grid = {32, -top, top - 1, false};
    batch b;
    fit best;
    code_words words;
    uint16_t scales[LANES];
    uint32_t fifths[LANES] = {};
    batch_load(grid, values, &b);
    search(grid, &b, places, COUNT_OF(places), &best);
    EACH_LANE
        scales[lane] = stored_scale(best.scale[lane]);
    EACH_LANE
        best.scale[lane] = f16_to_f32(scales[lane]);
    round_to_codes(grid, &b, &best, words);
    /* The product gathers a bit from each byte in its top four bits. */
    for (int word = 0; five_bits && word < 8; word++)
        EACH_LANE
            fifths[lane] |= (words[word][lane] >> 4 & EACH_BYTE) * 0x10204080 >> 28 << 4 * word;
    for (int word = 0; word < 4; word++)
        EACH_LANE
            words[word][lane] = (words[word][lane] & NIBBLES) | (words[word + 4][lane] & NIBBLES)
                                                                    << 4;
    for (int lane = 0; lane < LANES; lane++) {
        put_half(out, scales[lane]);
        if (five_bits)
            put_word(out + 2, fifths[lane]);
        out += five_bits ? 6 : 2;
        for (int word = 0; word < 4; word++, out += 4)
            put_word(out, words[word][lane]);
    }
}

CLONED_FOR_AVX2 static void quantize_q4_0(const float *values, uint8_t *out)
{
    quantize_small(false, values, out);
}

CLONED_FOR_AVX2 static void quantize_q5_0(const float *values, uint8_t *out)
{
    quantize_small(true, values, out);
}

/* In a K format the groups' scales are whole multiples of the block's f16 unit, as are the leasts.
 * This gives each lane the unit that makes the largest of its block `top` times that. */
ALWAYS_INLINE void choose_units(const float wanted[LANES], int groups, float top,
                                float units[LANES])
{
    for (int first = 0; first < LANES; first += groups) {
        float largest = 0;
        for (int lane = first; lane < first + groups; lane++)
            largest = fabsf(wanted[lane]) > fabsf(largest) ? wanted[lane] : largest;
        const float unit = f16_to_f32(stored_scale(largest / top));
        for (int lane = first; lane < first + groups; lane++)
            units[lane] = unit;
    }
}

/* The multiple of `unit` in [low, high] nearest to `wanted`, or with `other` the one on its other
 * side. The largest multiple stays, so that quantizing again finds the same unit. */
ALWAYS_INLINE float multiple_near(float wanted, float unit, int low, int high, bool other)
{
    const float exact = wanted * inverse_of(unit);
    const int whole = nearest(exact, low, high);
    const int next = nearest(exact + copysignf(0.5f, exact - (float)whole), low, high);
    const bool moves = other & (whole != (low < 0 ? low : high));
    return unit * (float)(moves ? next : whole);
}

ALWAYS_INLINE void count_units(const float multiples[LANES], const float units[LANES],
                               uint8_t counts[LANES])
{
    EACH_LANE
        counts[lane] = (uint8_t)nearest(multiples[lane] * inverse_of(units[lane]), -128, 127);
}

CLONED_FOR_AVX2 static void quantize_q4_k(const float *values, uint8_t *out)
{
    constexpr code_grid grid = {32, 0, 15, true};
    static const placement places[] = {
        {15, 0},       {14, 0},        {14.6f, 0},       {15.45f, 0},      {14.6f, 0.4f},
        {14.2f, 0.4f}, {15.05f, 0.4f}, {15.45f, -0.45f}, {15.05f, -0.45f}, {15.9f, -0.45f}};
    batch b;
    fit wanted, best;
    code_words words;
    float scale_units[LANES], least_units[LANES];
    uint8_t scales[LANES], leasts[LANES];
    batch_load(grid, values, &b);
    search(grid, &b, places, COUNT_OF(places), &wanted);
    choose_units(wanted.scale, 8, 63, scale_units);
    choose_units(wanted.least, 8, 63, least_units);
    for (int corner = 0; corner < 4; corner++) {
        fit trial;
        EACH_LANE {
            trial.scale[lane] =
                multiple_near(wanted.scale[lane], scale_units[lane], 0, 63, corner & 1);
            trial.least[lane] =
                multiple_near(wanted.least[lane], least_units[lane], 0, 63, corner & 2);
        }
        measure(grid, &b, true, false, &trial);
        keep_better(&trial, corner == 0, &best);
    }
    round_to_codes(grid, &b, &best, words);
    count_units(best.scale, scale_units, scales);
    count_units(best.least, least_units, leasts);
    for (int first = 0; first < LANES; first += 8, out += 144) {
        const uint8_t *scale = scales + first, *least = leasts + first;
        put_half(out, f32_to_f16(scale_units[first]));
        put_half(out + 2, f32_to_f16(least_units[first]));
        for (int i = 0; i < 4; i++) {
            out[4 + i] = (uint8_t)(scale[i] | scale[i + 4] >> 4 << 6);
            out[8 + i] = (uint8_t)(least[i] | least[i + 4] >> 4 << 6);
            out[12 + i] = (uint8_t)((scale[i + 4] & 15) | least[i + 4] << 4);
            for (int word = 0; word < 8; word++) {
                const uint32_t *pair = &words[word][first + 2 * i];
                put_word(out + 16 + 32 * i + 4 * word, pair[0] | pair[1] << 4);
            }
        }
    }
}

CLONED_FOR_AVX2 static void quantize_q6_k(const float *values, uint8_t *out)
{
    constexpr code_grid grid = {16, -32, 31, false};
    static const placement places[] = {{32, 0},    {31, 0},    {30, 0},    {29, 0},
                                       {32.4f, 0}, {31.6f, 0}, {31.3f, 0}, {30.6f, 0}};
    batch b;
    fit wanted, best;
    code_words words;
    float units[LANES];
    batch_load(grid, values, &b);
    search(grid, &b, places, COUNT_OF(places), &wanted);
    choose_units(wanted.scale, 16, -128, units);
    for (int side = 0; side < 2; side++) {
        fit trial = {};
        EACH_LANE
            trial.scale[lane] = multiple_near(wanted.scale[lane], units[lane], -128, 127, side);
        measure(grid, &b, true, false, &trial);
        keep_better(&trial, side == 0, &best);
    }
    round_to_codes(grid, &b, &best, words);
    for (int half = 0; half < 2; half++)
        for (int word = 0; word < 8; word++) {
            uint32_t quarters[4], tops = 0; /* the same word of each 32 values */
            for (int i = 0; i < 4; i++) {
                quarters[i] = words[word % 4][8 * half + 2 * i + word / 4];
                tops |= (quarters[i] >> 4 & 3 * EACH_BYTE) << 2 * i;
            }
            for (int i = 0; i < 2; i++)
                put_word(out + 64 * half + 32 * i + 4 * word,
                         (quarters[i] & NIBBLES) | (quarters[i + 2] & NIBBLES) << 4);
            put_word(out + 128 + 32 * half + 4 * word, tops);
        }
    count_units(best.scale, units, out + 192);
    put_half(out + 208, f32_to_f16(units[0]));
}

static void quantize_batch(weight_format format, const float *values, uint8_t *out)
{
    switch (format) {
    case WEIGHT_Q4_0:
        quantize_q4_0(values, out);
        break;
    case WEIGHT_Q5_0:
        quantize_q5_0(values, out);
        break;
    case WEIGHT_Q4_K:
        quantize_q4_k(values, out);
        break;
    case WEIGHT_Q6_K:
        quantize_q6_k(values, out);
        break;
    default:
        assert(format == WEIGHT_Q8_0);
        quantize_q8_0(values, out);
    }
}

void blocks_quantize(weight_format format, const float *values, size_t count, uint8_t *out)
{
    const size_t step = (size_t)LANES * (format == WEIGHT_Q6_K ? 16 : 32);
    const size_t step_bytes = weight_values_bytes(format, step);
    for (; count >= step; count -= step, values += step, out += step_bytes)
        quantize_batch(format, values, out);
    if (count > 0) {
        float padded[LANES * GROUP_LIMIT] = {};
        uint8_t blocks[LANES * 34]; /* Q8_0's are the largest */
        memcpy(padded, values, count * sizeof *values);
        quantize_batch(format, padded, blocks);
        memcpy(out, blocks, weight_values_bytes(format, count));
    }
}
