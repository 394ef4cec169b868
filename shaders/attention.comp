#version 450
// OP_ATTENTION and both kernels of OP_ATTENTION_BACKWARD; attention.glsl has the mathematics.
// A head is multiplied in slices of TILE_K. With BUFFERS = 2 it is one slice, the own rows stay in
// registers, and both matrices of the other rows are staged once for a visit.
#define ARGUMENTS attention_arguments
#include "common.glsl"
#include "fragment.glsl"

#include "attention.glsl"

const bool RESIDENT = BUFFERS == 2;
const uint SLICES = (HEAD_SIZE + TILE_K - 1) / TILE_K;
const uint SCORE_FRAGS = TILE_N / (TEAM_COLS * FRAG_N), SLICE_FRAGS = TILE_K / (TEAM_COLS * FRAG_N);
const uint HEAD_FRAGS = SLICES * SLICE_FRAGS;
const uint SUM_ROWS = 1, SUM_COLS = OWNS_KEYS ? 2 * HEAD_FRAGS : HEAD_FRAGS; // dk, then dv
#include "sums.glsl"

INPUT(own_scored, ATTENTION_OWN_SCORED, OPERAND)
INPUT(other_scored, ATTENTION_OTHER_SCORED, OPERAND)
INPUT(other_paired, ATTENTION_OTHER_PAIRED, OPERAND)
OUTPUT(result, ATTENTION_RESULT, OPERAND)
OUTPUT(second, ATTENTION_SECOND_RESULT, OPERAND)

// The two pairs of matrices: q and k make the scores; dout and v, their gradient.
const uint SCORED = 0, PAIRED = 1;

#define FOR_SCORES [[unroll]] for (uint j = 0; j < SCORE_FRAGS; j++)
#define FOR_ELEMENTS [[unroll]] for (uint e = 0; e < FRAG_ELEMENTS; e++)
#define OWN (frag_top(0) + element_row(e))
#define OTHER (frag_left(j) + element_col(e))

frag_c scores[SCORE_FRAGS], gradients[SCORE_FRAGS];
frag_a kept[RESIDENT ? 2 * TILE_K / FRAG_K : 1];

// P or dS becomes a left operand through shared memory. A row state is a number for each row that
// the invocation has elements of.
#ifdef COOPMAT
shared matrix_scalar weights[TILE_M * (TILE_N + 8)];
const uint WEIGHT_QUADS = 0;
#define PUT_WEIGHTS(frags) \
    FOR_SCORES FOR_ELEMENTS weights[OWN * (TILE_N + 8) + OTHER] = matrix_scalar(frags[j][e])
#define LOAD_WEIGHTS(frag, k) \
    coopMatLoad(frag, weights, frag_top(0) * (TILE_N + 8) + (k), TILE_N + 8, ROW_MAJOR)
#define row_state frag_c
#define STATE_OF(e) (e)
#define STATE_AS_FRAG(state) (state)
#else
const uint WEIGHT_QUADS = PLAIN_QUADS(TILE_M, TILE_N); // in the place of the own rows
#define PUT_WEIGHTS(frags) FOR_SCORES STORE_FLOATS(frags[j], TILE_N, frag_top(0), frag_left(j))
#define LOAD_WEIGHTS(frag, k) LOAD_FRAG(frag, 0, TILE_N, frag_top(0), k, false)
#define row_state vec4
#define STATE_OF(e) ((e) / 4)
#define STATE_AS_FRAG(state) outerProduct(vec4(1, 0, 0, 0), state)
#endif
#define FOR_STATES FOR_ELEMENTS if (e == 0 || STATE_OF(e) != STATE_OF(e - 1))

// Orders the teams that share rows: a subgroup alone, where it has its rows to itself.
void row_barrier()
{
#ifdef COOPMAT
    if (TEAM_COLS == 1) {
        controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                       gl_SemanticsAcquireRelease);
        return;
    }
#endif
    barrier();
}

uint other_base(uint pair)
{
    return RESIDENT ? pair * STAGED_QUADS(TILE_N, TILE_K)
                    : max(STAGED_QUADS(TILE_M, TILE_K), WEIGHT_QUADS);
}

// Rows past the end repeat the last: the mask hides them, or their results are dropped.
void stage_own(uint pair, uint slice)
{
    FOR_OCTETS(TILE_M, TILE_K) {
        const uint at = min(own_top + row, args.own_end - 1) - args.own_first;
        const uint within = slice * TILE_K + col, from = own_head * HEAD_SIZE + within;
        octet raw = NO_OCTET;
        if (HEAD_SIZE % TILE_K == 0 || within < HEAD_SIZE)
            raw = pair == SCORED ? own_scored_raw(at, from) : dout_raw(at, from);
        stage_octet(0, TILE_K, row, col, to_stage(OPERAND, raw));
    }
}

void stage_other(uint pair, uint slice)
{
    FOR_OCTETS(TILE_N, TILE_K) {
        const uint at = min(other_top + row, args.other_end - 1) - args.other_first;
        const uint within = slice * TILE_K + col, from = other_head * HEAD_SIZE + within;
        octet raw = NO_OCTET;
        if (HEAD_SIZE % TILE_K == 0 || within < HEAD_SIZE)
            raw = pair == SCORED ? other_scored_raw(at, from) : other_paired_raw(at, from);
        stage_octet(other_base(pair), TILE_K, row, col, to_stage(OPERAND, raw));
    }
}

void keep_own(uint pair)
{
    stage_own(pair, 0);
    barrier();
    [[unroll]] for (uint k = 0; k < TILE_K; k += FRAG_K) {
        LOAD_FRAG(kept[(pair * TILE_K + k) / FRAG_K], 0, TILE_K, frag_top(0), k, false);
    }
    barrier();
}

void multiply_step(uint pair, uint k, inout frag_c products[SCORE_FRAGS])
{
    frag_a left;
    if (RESIDENT) {
        left = kept[(pair * TILE_K + k) / FRAG_K];
    } else {
        LOAD_FRAG(left, 0, TILE_K, frag_top(0), k, false);
    }
    FOR_SCORES {
        frag_b right;
        LOAD_FRAG(right, other_base(pair), TILE_K, frag_left(j), k, true);
        products[j] = multiply_add(left, right, products[j]);
    }
}

// products = own other^T.
void multiply_pair(uint pair, out frag_c products[SCORE_FRAGS])
{
    FOR_SCORES products[j] = ZERO_FRAG;
    [[dont_unroll]] for (uint slice = 0; slice < SLICES; slice++) {
        if (!RESIDENT) {
            barrier();
            stage_own(pair, slice);
            stage_other(pair, slice);
            barrier();
        }
        ALONG_DEPTH(k, TILE_K, DEEP_FRAGS || RESIDENT, multiply_step(pair, k, products));
    }
}

void accumulate_step(uint pair, uint first, uint k)
{
    frag_a left;
    LOAD_WEIGHTS(left, k);
    [[unroll]] for (uint j = 0; j < SLICE_FRAGS; j++) {
        frag_b right;
        LOAD_FRAG(right, other_base(pair), TILE_K, k, frag_left(j), false);
        sums[first + j] = multiply_add(left, right, sums[first + j]);
    }
}

// The sums from `first` on += weights other. A head of one slice may be `staged` already.
void accumulate(uint pair, uint first, bool staged)
{
    [[unroll]] for (uint slice = 0; slice < SLICES; slice++) {
        if (RESIDENT || (staged && SLICES == 1)) {
            row_barrier();
        } else {
            barrier();
            stage_other(pair, slice);
            barrier();
        }
        ALONG_DEPTH(k, TILE_N, DEEP_FRAGS, accumulate_step(pair, first + slice * SLICE_FRAGS, k));
    }
}

void find_scores()
{
    multiply_pair(SCORED, scores);
    FOR_SCORES scores[j] = scores[j] * score_units();
    if (!visit_is_clear())
        FOR_SCORES FOR_ELEMENTS FRAG_AT(scores[j], e) =
            sees(OWN, OTHER) ? FRAG_AT(scores[j], e) : 2.0 * FAR_BELOW;
}

// Forward, each row's exponentials are taken from a reference that follows its maximum lazily:
// only a score that exceeds it by SLACK moves it. So most visits need no reduction across the row.
const float SLACK = 8.0;
shared int references[TILE_M];
row_state reference, divisor; // the divisor covers this invocation's elements only

// Floats as integers of the same order, and back.
int reorder(int bits)
{
    return bits < 0 ? bits ^ 0x7fffffff : bits;
}

float reference_of(uint row)
{
    return intBitsToFloat(reorder(references[row]));
}

void follow_maximum()
{
    row_state highest = row_state(FAR_BELOW), factor = row_state(1.0);
    FOR_SCORES FOR_ELEMENTS highest[STATE_OF(e)] = max(highest[STATE_OF(e)], FRAG_AT(scores[j], e));
    FOR_STATES {
        if (highest[STATE_OF(e)] > reference[STATE_OF(e)] + SLACK)
            atomicMax(references[OWN], reorder(floatBitsToInt(highest[STATE_OF(e)])) SHARED_SCOPE);
    }
    row_barrier();
    bool moved = false;
    FOR_STATES {
        const float raised = reference_of(OWN);
        moved = moved || raised != reference[STATE_OF(e)];
        factor[STATE_OF(e)] = exp2(reference[STATE_OF(e)] - raised);
        reference[STATE_OF(e)] = raised;
        divisor[STATE_OF(e)] *= factor[STATE_OF(e)];
    }
    if (subgroupMax(uint(moved)) != 0)
        FOR_SUMS FOR_ELEMENTS FRAG_AT(sums[s], e) *= factor[STATE_OF(e)];
}

void visit_forward()
{
    find_scores();
    follow_maximum();
    FOR_SCORES FOR_ELEMENTS {
        FRAG_AT(scores[j], e) = exp2(FRAG_AT(scores[j], e) - reference[STATE_OF(e)]);
        divisor[STATE_OF(e)] += FRAG_AT(scores[j], e);
    }
    PUT_WEIGHTS(scores);
    accumulate(PAIRED, 0, false);
}

float gradient_peak = 0.0;

float gradient_scale()
{
    return STAGES_HALVES ? SCALE(ATTENTION_SCORE_GRADIENT) : 1.0;
}

void visit_backward()
{
    multiply_pair(PAIRED, gradients);
    find_scores();
    const float units = UNSCALE(ATTENTION_OWN_PAIRED) * UNSCALE(ATTENTION_OTHER_PAIRED);
    const float scale = gradient_scale();
    FOR_SCORES FOR_ELEMENTS {
        const float p = probability(OWN, OTHER, FRAG_AT(scores[j], e));
        const float ds = score_gradient(OWN, OTHER, p, FRAG_AT(gradients[j], e) * units);
        gradient_peak = max(gradient_peak, abs(ds));
        FRAG_AT(scores[j], e) = p;
        FRAG_AT(gradients[j], e) = STAGES_HALVES ? clamp(ds * scale, -HALF_MAX, HALF_MAX) : ds;
    }
    row_barrier();
    PUT_WEIGHTS(gradients);
    accumulate(SCORED, 0, true);
    if (OWNS_KEYS) {
        row_barrier();
        PUT_WEIGHTS(scores);
        accumulate(PAIRED, HEAD_FRAGS, false);
    }
}

// Where a tensor exceeds a binding, each window of other rows adds to what the last one stored.
#define RESUMES (args.other_first != args.own_first)

// Leaves in query_facts what each row's sums and its earlier output are to be multiplied by.
void finish_softmax()
{
    const uint cols = TEAM_COLS * FRAG_N;
    barrier();
    STORE_FLOATS(STATE_AS_FRAG(divisor), cols, frag_top(0), frag_left(0));
    barrier();
    for (uint row = THREAD; row < TILE_M && own_top + row < args.own_end; row += THREADS) {
        float total = 0.0;
        for (uint col = 0; col < cols; col += 4)
            total += dot(uintBitsToFloat(stage[FLOATS_AT(cols, row, col)]), vec4(1));
        const uint at = ELEMENT(ATTENTION_LOG_SUM_EXP, own_top + row, own_head);
        const float earlier = RESUMES ? log_sum_exp[at] * LOG2_E : FAR_BELOW;
        const float common_reference = max(reference_of(row), earlier);
        const vec2 shares = exp2(vec2(reference_of(row), earlier) - common_reference);
        total = total * shares.x + shares.y;
        query_facts[row] = shares / total;
        log_sum_exp[at] = (common_reference + log2(total)) / LOG2_E;
    }
}

void emit(uint row, uint col, floats8 values)
{
    const uint within = col % (SLICES * TILE_K);
    if (own_top + row >= args.own_end || within >= HEAD_SIZE)
        return;
    const uint at = own_top + row - args.own_first, to = own_head * HEAD_SIZE + within;
    if (OWNS_KEYS && col != within) {
        values = values * exp2(-P_EXPONENT) * UNSCALE(ATTENTION_OTHER_PAIRED);
        second_store8(at, to, RESUMES ? values + second_load8(at, to) : values);
        return;
    }
    if (FORWARD)
        values = values * query_facts[row].x * UNSCALE(ATTENTION_OTHER_PAIRED);
    else
        values = values * (args.scale * UNSCALE(ATTENTION_OTHER_SCORED)) *
                 exact_inverse(gradient_scale());
    if (RESUMES)
        values += result_load8(at, to) * (FORWARD ? query_facts[row].y : 1.0);
    result_store8(at, to, values);
}

void main()
{
    find_coordinates();
    for (uint row = THREAD; FORWARD && row < TILE_M; row += THREADS)
        references[row] = reorder(floatBitsToInt(FAR_BELOW));
    reference = row_state(FAR_BELOW);
    divisor = row_state(0.0);
    take_own_tile();
    if (RESIDENT)
        keep_own(SCORED);
    if (RESIDENT && !FORWARD)
        keep_own(PAIRED);
    clear_sums();

    for (advance(); find_visit(); advance()) {
        barrier();
        load_visit_facts(visit_is_clear());
        if (RESIDENT) {
            stage_other(SCORED, 0);
            stage_other(PAIRED, 0);
            barrier();
        }
        if (FORWARD)
            visit_forward();
        else
            visit_backward();
    }

    if (FORWARD)
        finish_softmax();
    drain_sums();
    result_record(max(result_peak, second_peak));
    if (STAGES_HALVES && MODE == MODE_BACKWARD)
        score_gradient_record(floatBitsToUint(gradient_peak));
}
