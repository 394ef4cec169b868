#version 450
// attention.comp for the coopmat2 tier, over tensors that fit one binding. TILE_K covers the head.
#define ARGUMENTS attention_arguments
#include "common.glsl"

#include "attention.glsl"
#include "block.glsl"

BLOCK_INPUT(own_scored, ATTENTION_OWN_SCORED, matrix_scalar)
BLOCK_INPUT(own_paired, ATTENTION_OWN_PAIRED, matrix_scalar)
BLOCK_INPUT(other_scored, ATTENTION_OTHER_SCORED, matrix_scalar)
BLOCK_INPUT(other_paired, ATTENTION_OTHER_PAIRED, matrix_scalar)
BLOCK_OUTPUT(result, ATTENTION_RESULT, matrix_scalar)
BLOCK_OUTPUT(second, ATTENTION_SECOND_RESULT, matrix_scalar)

#define SCORE_BLOCK SUM_BLOCK(TILE_M, TILE_N)
#define HEAD_BLOCK SUM_BLOCK(TILE_M, TILE_K)
#define HEAD(binding, head) REGION(binding, 0, head * HEAD_SIZE, args.own_end, HEAD_SIZE)
#define LOAD_OWN(block, name, binding) \
    LOAD_BLOCK(block, name, HEAD(binding, own_head), uvec2(own_top, 0), TILE_M, TILE_K, false)
#define LOAD_OTHER(block, name, binding, transposed)                                         \
    if (clear && HEAD_SIZE == TILE_K) {                                                      \
        LOAD_INSIDE(block, name, HEAD(binding, other_head), uvec2(other_top, 0), TILE_N,     \
                    TILE_K, transposed);                                                     \
    } else {                                                                                 \
        LOAD_BLOCK(block, name, HEAD(binding, other_head), uvec2(other_top, 0), TILE_N,      \
                   TILE_K, transposed);                                                      \
    }
#define STORE_OWN(block, name, binding)                                                      \
    STORE_OPERANDS(block, name, SCALE(binding), result_peak, HEAD(binding, own_head),        \
                   uvec2(own_top, 0), TILE_M, TILE_K)
// sums += weights other.
#define ACCUMULATE(sums, weights, name, binding)                                             \
    {                                                                                        \
        RIGHT_BLOCK(TILE_N, TILE_K) right;                                                   \
        LOAD_OTHER(right, name, binding, false)                                              \
        sums = coopMatMulAdd(LEFT_BLOCK(TILE_M, TILE_N)(weights), right, sums);              \
    }

LEFT_BLOCK(TILE_M, TILE_K) scored, paired;
HEAD_BLOCK sums, second_sums;
SCORE_BLOCK maxima, divisors; // forward; each row holds one value
uint result_peak = 0, gradient_peak = 0;

float larger(const in float a, const in float b)
{
    return max(a, b);
}

float added(const in float a, const in float b)
{
    return a + b;
}

float either(const in float a, const in float b)
{
    return a;
}

// Copies rows that each hold one value into a block of another width.
#define SPREAD(to, from) coopMatReduceNV(to, from, gl_CooperativeMatrixReduceRowNV, either)

float masked(const in uint own, const in uint other, const in float score)
{
    return sees(own, other) ? score : 2.0 * FAR_BELOW;
}

float to_probability(const in uint own, const in uint other, const in float score)
{
    return probability(own, other, score);
}

float to_gradient(const in uint own, const in uint other, const in float p, const in float dp)
{
    return score_gradient(own, other, p, dp);
}

float store_log(const in uint own, const in uint col, const in float maximum, const in float divisor)
{
    if (col == 0 && own_top + own < args.own_end)
        log_sum_exp[ELEMENT(ATTENTION_LOG_SUM_EXP, own_top + own, own_head)] =
            (maximum + log2(divisor)) / LOG2_E;
    return maximum;
}

SCORE_BLOCK find_scores(const bool clear)
{
    if (!OWNS_KEYS && !clear)
        barrier();
    load_visit_facts(clear);
    RIGHT_BLOCK(TILE_K, TILE_N) right;
    LOAD_OTHER(right, other_scored, ATTENTION_OTHER_SCORED, true)
    SCORE_BLOCK scores = coopMatMulAdd(scored, right, SCORE_BLOCK(0.0)) * score_units();
    if (OWNS_KEYS || !clear)
        barrier();
    if (!clear)
        coopMatPerElementNV(scores, scores, masked);
    return scores;
}

void visit_forward(const bool clear)
{
    SCORE_BLOCK scores = find_scores(clear), factors, totals;
    coopMatReduceNV(factors, scores, gl_CooperativeMatrixReduceRowNV, larger);
    FOR_ELEMENTS_OF(scores) {
        const float raised = max(maxima[e], factors[e]);
        factors[e] = exp2(maxima[e] - raised);
        maxima[e] = raised;
        scores[e] = exp2(scores[e] - raised);
    }
    coopMatReduceNV(totals, scores, gl_CooperativeMatrixReduceRowNV, added);
    divisors = divisors * factors + totals;
    HEAD_BLOCK across_head;
    SPREAD(across_head, factors);
    sums = sums * across_head;
    ACCUMULATE(sums, scores, other_paired, ATTENTION_OTHER_PAIRED)
}

void visit_backward(const bool clear)
{
    SCORE_BLOCK p = find_scores(clear);
    coopMatPerElementNV(p, p, to_probability);
    RIGHT_BLOCK(TILE_K, TILE_N) transposed;
    LOAD_OTHER(transposed, other_paired, ATTENTION_OTHER_PAIRED, true)
    SCORE_BLOCK ds = coopMatMulAdd(paired, transposed, SCORE_BLOCK(0.0)) *
                     (UNSCALE(ATTENTION_OWN_PAIRED) * UNSCALE(ATTENTION_OTHER_PAIRED));
    coopMatPerElementNV(ds, p, to_gradient, ds);
    FIT_RANGE(ds, SCALE(ATTENTION_SCORE_GRADIENT), gradient_peak)
    ACCUMULATE(sums, ds, other_scored, ATTENTION_OTHER_SCORED)
    if (OWNS_KEYS)
        ACCUMULATE(second_sums, p, other_paired, ATTENTION_OTHER_PAIRED)
}

void visit(const bool clear)
{
    if (FORWARD)
        visit_forward(clear);
    else
        visit_backward(clear);
    advance();
}

void finish_forward()
{
    coopMatPerElementNV(maxima, maxima, store_log, divisors);
    FOR_ELEMENTS_OF(divisors) // rows past the end may have seen no key
        divisors[e] = UNSCALE(ATTENTION_OTHER_PAIRED) / max(divisors[e], 0.5);
    HEAD_BLOCK across_head;
    SPREAD(across_head, divisors);
    sums = sums * across_head;
}

void finish_backward()
{
    sums = sums * (args.scale * UNSCALE(ATTENTION_OTHER_SCORED)) * UNSCALE(ATTENTION_SCORE_GRADIENT);
    if (OWNS_KEYS) {
        second_sums = second_sums * exp2(-P_EXPONENT) * UNSCALE(ATTENTION_OTHER_PAIRED);
        STORE_OWN(second_sums, second, ATTENTION_SECOND_RESULT)
    } else {
        score_gradient_record(gradient_peak);
    }
}

void main()
{
    take_own_tile();
    LOAD_OWN(scored, own_scored, ATTENTION_OWN_SCORED);
    if (!FORWARD) {
        LOAD_OWN(paired, own_paired, ATTENTION_OWN_PAIRED);
    }
    sums = second_sums = HEAD_BLOCK(0.0);
    maxima = SCORE_BLOCK(FAR_BELOW);
    divisors = SCORE_BLOCK(0.0);

    advance();
    while (find_visit()) {
        if (!visit_is_clear())
            visit(false);
        while (visit_is_clear())
            visit(true);
    }
    if (FORWARD)
        finish_forward();
    else
        finish_backward();
    STORE_OWN(sums, result, ATTENTION_RESULT)
    result_record(result_peak);
}
