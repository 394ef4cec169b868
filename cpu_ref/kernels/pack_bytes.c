/* Rounds the inputs of the 8-bit arithmetic; see bytes.h. Each lane works on a group of its own. */
#include "kernels/bytes.h"

constexpr int STEP_LIMIT = 8;

typedef struct {
    vfloat rest[STEP_LIMIT][4]; /* with zeros in the coarse step */
    vfloat large[4];
    vint coarse_step;
    vfloat peak_of_rest, peak; /* the latter is NaN if any input is */
} split_inputs;

INLINE vfloat peak_of(const vfloat step[4])
{
    return larger(larger(magnitude(step[0]), magnitude(step[1])),
                  larger(magnitude(step[2]), magnitude(step[3])));
}

/* Lanes past `count` repeat the last group. */
INLINE void split_groups(input_kind kind, const float *values, int count, split_inputs *out)
{
    const int steps = group_steps(kind);
    for (int first = 0; first < 4 * steps; first += LANES) {
        vfloat square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = load(values + MIN(i, count - 1) * 4 * steps + first);
        transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++)
            out->rest[(first + i) / 4][i % 4] = square[i];
    }
    vfloat peak = splat(0), second = splat(0), sum = splat(0), where = splat(0);
    for (int step = 0; step < steps; step++) {
        const vfloat *four = out->rest[step], own = peak_of(four);
        where = choose(own > peak, splat((float)step), where);
        second = larger(second, smaller(peak, own));
        peak = larger(peak, own);
        sum += (four[0] + four[1]) + (four[2] + four[3]);
    }
    out->coarse_step = has_coarse_step(kind) ? to_int(where) : splat_int(-1);
    out->peak = peak + 0 * sum;
    out->peak_of_rest = has_coarse_step(kind) ? second : peak;
    UNROLL
    for (int i = 0; i < 4; i++) {
        vint large = {};
        UNROLL
        for (int step = 0; step < steps; step++) {
            const vint here = out->coarse_step == step, bits = (vint)out->rest[step][i];
            large |= here & bits;
            out->rest[step][i] = (vfloat)(~here & bits);
        }
        out->large[i] = (vfloat)large;
    }
}

/* Twice the largest sum of inputs of one sign that either half of a lane meets in `count` steps. */
INLINE vfloat heaviest_half(const vfloat (*steps)[4], int count)
{
    vfloat halves[2];
    UNROLL
    for (int half = 0; half < 2; half++) {
        vfloat sum = splat(-0.0f), magnitudes = splat(-0.0f);
        UNROLL
        for (int step = 0; step < count; step++) {
            const vfloat a = steps[step][2 * half], b = steps[step][2 * half + 1];
            sum += a + b;
            magnitudes += magnitude(a) + magnitude(b);
        }
        halves[half] = magnitudes + magnitude(sum);
    }
    return larger(halves[0], halves[1]);
}

INLINE vfloat choose_scale(input_kind kind, const split_inputs *in)
{
    vfloat scale = in->peak_of_rest * (1.0f / 127);
    if (!HAS_BYTE_DOT) {
        /* Rounding may add a half to each input. The coarse step leaves up to half its unit. */
        const int whole_room = INT16_MAX / largest_code(kind);
        const int summed = summed_steps(kind);
        const float room = (float)(whole_room - summed) + 0.9f;
        UNROLL
        for (int step = 0; step < group_steps(kind); step += summed) {
            const vint has_coarse = (in->coarse_step & -summed) == step;
            const vfloat share =
                choose(has_coarse, splat(0.5f / (room - COARSE_UNIT)), splat(0.5f / room));
            scale = larger(scale, heaviest_half(&in->rest[step], summed) * share);
        }
        scale = larger(scale, heaviest_half(&in->large, 1) * (0.5f / (room * COARSE_UNIT)));
    }
    return larger(scale, in->peak * (1.0f / (127 * COARSE_UNIT))); /* which keeps a NaN */
}

INLINE vint to_word(const vint four[4])
{
    return (four[0] & 255) | (four[1] & 255) << 8 | (four[2] & 255) << 16 |
           (vint)((vuint)four[3] << 24);
}

INLINE void pack_groups(input_kind kind, const float *values, int count, uint8_t *out)
{
    const int steps = group_steps(kind);
    split_inputs in;
    split_groups(kind, values, count, &in);
    const vfloat scale = choose_scale(kind, &in);
    const vfloat inverse = choose(scale > 1e-30f, 1 / scale, splat(0));

    vint coarse[4], fine[4], words[STEP_LIMIT];
    vuint sum = {};
    UNROLL
    for (int i = 0; i < 4; i++) {
        const vfloat large = in.large[i] * inverse;
        coarse[i] = to_int(large * (1.0f / COARSE_UNIT));
        fine[i] = to_int(large - to_float(coarse[i]) * (float)COARSE_UNIT);
        sum += (vuint)coarse[i] * COARSE_UNIT + (vuint)fine[i];
    }
    const vint coarse_word = to_word(coarse), fine_word = to_word(fine);
    for (int step = 0; step < steps; step++) {
        vint four[4];
        UNROLL
        for (int i = 0; i < 4; i++) {
            four[i] = to_int(in.rest[step][i] * inverse);
            sum += (vuint)four[i];
        }
        words[step] = to_word(four) | ((in.coarse_step == step) & fine_word);
    }
    const vfloat sums = to_float((vint)sum) * scale;
    for (int lane = 0; lane < count; lane++, out += group_bytes(kind)) {
        input_group *group = (input_group *)out;
        group->scale = scale[lane];
        group->sum = sums[lane];
        group->coarse_step = in.coarse_step[lane];
        group->coarse = coarse_word[lane];
        UNROLL
        for (int step = 0; step < steps; step++)
            group->steps[step] = words[step][lane];
    }
}

INLINE void pack_row(input_kind kind, const float *values, int depth, uint8_t *out)
{
    const int size = 4 * group_steps(kind), groups = depth / size;
    for (int first = 0; first < groups; first += LANES)
        pack_groups(kind, values + first * size, MIN(LANES, groups - first),
                    out + first * group_bytes(kind));
}

void pack_inputs(input_kind kind, const float *values, int depth, void *out)
{
#define PACK_IF(constant)   \
    if (kind == (constant)) \
        pack_row(constant, values, depth, out);
    EACH_INPUT_KIND(PACK_IF)
}
