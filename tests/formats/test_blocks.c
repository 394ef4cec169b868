/* The quantizers' properties. tests/interop/test_blocks.py compares the formats with llama.cpp's.
 */
#include "base/numbers.h"
#include "base/random.h"
#include "formats/quantize.h"
#include "formats/weights.h"
#include "support/support.h"

#include <float.h>
#include <math.h>

typeof(blocks_quantize) scalar_quantize;

constexpr size_t COUNT = 256 * 256;

static const struct {
    weight_format format;
    double gaussian_error; /* just under llama-quantize's, in standard deviations; Q8_0 ties */
    float largest;         /* the magnitude that the format reaches with either sign */
} FORMATS[] = {
    {WEIGHT_Q8_0, 0.0054, 65504.0f * 127},      {WEIGHT_Q4_0, 0.0845, 65504.0f * 7},
    {WEIGHT_Q5_0, 0.0417, 65504.0f * 15},       {WEIGHT_Q4_K, 0.0708, 65504.0f * 63},
    {WEIGHT_Q6_K, 0.0172, 65504.0f * 127 * 31},
};

static float values[COUNT], decoded[COUNT];
static uint8_t bytes[2 * COUNT], other_bytes[2 * COUNT];

static void fill_gaussian(double deviation)
{
    random_stream stream = {.seed = 1};
    for (size_t i = 0; i < COUNT; i++)
        values[i] = (float)(deviation * random_normal(&stream));
}

/* Any bits at all, or with `every` above 1 Gaussian values with such bits here and there. */
static void fill_wild(size_t every)
{
    const float specials[] = {NAN, -NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, 0};
    random_stream stream = {.seed = every};
    fill_gaussian(1);
    for (size_t i = 0; i < COUNT; i += every) {
        const uint64_t bits = random_bits(&stream);
        values[i] =
            bits >> 60 ? f32_from_bits((uint32_t)bits) : specials[bits % COUNT_OF(specials)];
    }
}

/* Fills `bytes` and `decoded`, and returns the RMS error. */
static double round_trip(weight_format format)
{
    blocks_quantize(format, values, COUNT, bytes);
    floats_decode(format, bytes, COUNT, decoded);
    double sum = 0;
    for (size_t i = 0; i < COUNT; i++)
        sum += pow((double)decoded[i] - values[i], 2);
    return sqrt(sum / COUNT);
}

static void gaussian_error_is_small_at_any_usual_size(void **)
{
    const double deviations[] = {0.005, 0.02, 1, 1000};
    for (size_t d = 0; d < COUNT_OF(deviations); d++) {
        fill_gaussian(deviations[d]);
        for (size_t f = 0; f < COUNT_OF(FORMATS); f++)
            assert_near(round_trip(FORMATS[f].format) / deviations[d], 0,
                        FORMATS[f].gaussian_error);
    }
}

static void decoded_blocks_come_back(void **)
{
    for (size_t f = 0; f < COUNT_OF(FORMATS); f++) {
        const weight_format format = FORMATS[f].format;
        fill_gaussian(0.02);
        const double first = round_trip(format);
        const double bound = weight_block_values(format) == 32 ? 0 : 0.05 * first;
        memcpy(values, decoded, sizeof values);
        assert_near(round_trip(format), 0, bound);

        random_stream stream = {.seed = 2};
        const double update = 0.01 * first;
        for (size_t i = 0; i < COUNT; i++)
            values[i] += (float)(update * random_normal(&stream));
        assert_near(round_trip(format), 0, 0.1 * first);
    }
}

static void zeros_and_denormals_become_zeros(void **)
{
    const double deviations[] = {0, 1e-41, 1e-30};
    for (size_t d = 0; d < COUNT_OF(deviations); d++)
        for (size_t f = 0; f < COUNT_OF(FORMATS); f++) {
            fill_gaussian(deviations[d]);
            round_trip(FORMATS[f].format);
            for (size_t i = 0; i < COUNT; i++)
                assert_near(decoded[i], 0, 0);
        }
}

/* Their scales lie below the smallest f16, or among its few lowest steps. */
static void tiny_values_are_not_lost(void **)
{
    for (int exponent = -20; exponent < -10; exponent++) {
        const double deviation = ldexp(1, exponent);
        fill_gaussian(deviation);
        for (size_t f = 0; f < COUNT_OF(FORMATS); f++)
            assert_near(round_trip(FORMATS[f].format) / deviation, 0, 0.15);
    }
}

static void constant_blocks_keep_their_value(void **)
{
    for (size_t i = 0; i < COUNT; i++)
        values[i] = 0.37f * (float)((int)(i / 256) - 128);
    for (size_t f = 0; f < COUNT_OF(FORMATS); f++) {
        round_trip(FORMATS[f].format);
        for (size_t i = 0; i < COUNT; i++)
            assert_near(decoded[i], values[i], 1e-3 * fabsf(values[i]));
    }
}

static void an_outlier_is_kept_or_clipped(void **)
{
    const float outliers[] = {3e4f, -3e4f, 1e10f, -1e10f, FLT_MAX, -FLT_MAX};
    for (size_t o = 0; o < COUNT_OF(outliers); o++) {
        const float outlier = outliers[o];
        fill_gaussian(1);
        for (size_t i = 0; i < COUNT; i += 257)
            values[i] = outlier;
        for (size_t f = 0; f < COUNT_OF(FORMATS); f++) {
            round_trip(FORMATS[f].format);
            const double reached = fminf(fabsf(outlier), FORMATS[f].largest);
            for (size_t i = 0; i < COUNT; i++)
                if (i % 257) /* within one step of the coarsest format */
                    assert_near(decoded[i], 0, reached / 7);
                else
                    assert_true(decoded[i] / outlier <= 1.01 &&
                                decoded[i] / copysign(reached, outlier) >= 0.99);
        }
    }
}

static void any_bits_give_finite_blocks(void **)
{
    for (size_t every = 1; every < 100; every += 49) {
        fill_wild(every);
        for (size_t f = 0; f < COUNT_OF(FORMATS); f++) {
            round_trip(FORMATS[f].format);
            for (size_t i = 0; i < COUNT; i++)
                assert_true(isfinite(decoded[i]));
        }
    }
}

/* Threads cut a tensor anywhere between blocks, and write side by side. */
static void pieces_give_the_bytes_of_the_whole(void **)
{
    fill_gaussian(0.02);
    for (size_t f = 0; f < COUNT_OF(FORMATS); f++) {
        const weight_format format = FORMATS[f].format;
        const size_t block = weight_block_values(format);
        blocks_quantize(format, values, COUNT, bytes);
        for (size_t count = 0; count <= 33 * block; count += block) {
            const size_t size = weight_values_bytes(format, count);
            memset(other_bytes, 0xa5, size + 2);
            blocks_quantize(format, values + count, count, other_bytes + 1);
            assert_memory_equal(other_bytes + 1, bytes + size, size);
            assert_true(other_bytes[0] == 0xa5 && other_bytes[size + 1] == 0xa5);
        }
    }
}

static void vectors_do_not_change_the_bytes(void **)
{
    fill_wild(1001);
    for (size_t i = 0; i < COUNT; i++)
        values[i] = isfinite(values[i]) ? values[i] : 0;
    for (size_t f = 0; f < COUNT_OF(FORMATS); f++) {
        blocks_quantize(FORMATS[f].format, values, COUNT, bytes);
        scalar_quantize(FORMATS[f].format, values, COUNT, other_bytes);
        assert_memory_equal(bytes, other_bytes, weight_values_bytes(FORMATS[f].format, COUNT));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gaussian_error_is_small_at_any_usual_size),
        cmocka_unit_test(decoded_blocks_come_back),
        cmocka_unit_test(zeros_and_denormals_become_zeros),
        cmocka_unit_test(tiny_values_are_not_lost),
        cmocka_unit_test(constant_blocks_keep_their_value),
        cmocka_unit_test(an_outlier_is_kept_or_clipped),
        cmocka_unit_test(any_bits_give_finite_blocks),
        cmocka_unit_test(pieces_give_the_bytes_of_the_whole),
        cmocka_unit_test(vectors_do_not_change_the_bytes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
