// What the attention kernels of every tier share: which rows a workgroup owns, and which it visits.
// It owns TILE_M rows of one head and visits TILE_N at a time. Scores are in units of log 2.
//
// Backward, with P = exp(scale q k^T - L) and delta = sum(dout * out) for each query:
//   dS = P * (dout v^T - delta)    dq = scale dS k    dk = scale dS^T q    dv = P^T dout
// One kernel owns queries and one owns keys, so nothing is added across workgroups.

const bool OWNS_KEYS = MODE == MODE_BACKWARD_KEYS;
const uint QUERY_TILE = OWNS_KEYS ? TILE_N : TILE_M, KEY_TILE = OWNS_KEYS ? TILE_M : TILE_N;

const float LOG2_E = 1.4426950408889634;
const float FAR_BELOW = -1e30; // stands in for minus infinity, without breeding NaN
// Backward, P is multiplied by 2^14, since over many keys it would sink below f16's range.
const float P_EXPONENT = 14.0;

SCALARS(spans, ATTENTION_SPANS, uint, readonly)
SCALARS(log_sum_exp, ATTENTION_LOG_SUM_EXP, float, )
SCALARS(deltas, ATTENTION_DELTA, float, )
INPUT(dout, ATTENTION_OWN_PAIRED, OPERAND)
INPUT(attended, ATTENTION_OUT, OPERAND)
PEAK(result, PEAK_BINDING_0)
PEAK(score_gradient, PEAK_BINDING_1)

shared vec2 query_facts[QUERY_TILE]; // backward: L and delta
shared uint key_ends[KEY_TILE];
shared uint furthest_end;
shared uint last_masked_visit; // the latest visit in which some query misses some key

uint own_head, own_top;
uint heads_per_key;

uint end_of(uint row)
{
    return spans[ELEMENT(ATTENTION_SPANS, row, 1)];
}

void load_key_ends(uint top, uint end)
{
    for (uint i = THREAD; i < KEY_TILE; i += THREADS)
        key_ends[i] = top + i < end ? end_of(top + i) : 0;
}

float find_delta(uint row)
{
    float delta = 0.0;
    for (uint col = own_head * HEAD_SIZE; col < (own_head + 1) * HEAD_SIZE; col += 8) {
        const floats8 a = dout_load8(row - args.own_first, col);
        const floats8 b = attended_load8(row - args.own_first, col);
        delta += dot(a[0], b[0]) + dot(a[1], b[1]);
    }
    deltas[ELEMENT(ATTENTION_DELTA, row, own_head)] = delta;
    return delta;
}

void load_query_facts(uint top, uint end, uint head)
{
    for (uint i = THREAD; i < QUERY_TILE; i += THREADS) {
        const uint row = top + i;
        query_facts[i] = vec2(-FAR_BELOW, 0);
        if (row < end)
            query_facts[i] =
                vec2(log_sum_exp[ELEMENT(ATTENTION_LOG_SUM_EXP, row, head)] * LOG2_E,
                     OWNS_KEYS ? deltas[ELEMENT(ATTENTION_DELTA, row, head)] : find_delta(row));
    }
}

// Finds the workgroup's rows and head. The tiles with the most work go first.
void take_own_tile()
{
    const uint heads = OWNS_KEYS ? args.kv_heads : args.query_heads;
    const uint tiles = divide_up(args.own_end - args.own_first, TILE_M);
    heads_per_key = args.query_heads / args.kv_heads;
    own_head = GROUP % heads;
    own_top = args.own_first + (OWNS_KEYS ? GROUP / heads : tiles - 1 - GROUP / heads) * TILE_M;
    if (THREAD == 0)
        furthest_end = last_masked_visit = 0;
    if (OWNS_KEYS)
        load_key_ends(own_top, args.own_end);
    else if (!FORWARD)
        load_query_facts(own_top, args.own_end, own_head);
    barrier();
    for (uint i = THREAD; OWNS_KEYS && i < KEY_TILE; i += THREADS)
        atomicMax(furthest_end, key_ends[i] SHARED_SCOPE);
    barrier();
}

uint visits = 0, other_head, other_top;

// Moves to the next tile of other rows that matters, if there is one.
bool next_visit()
{
    const uint own_bottom = min(own_top + TILE_M, args.own_end);
    if (OWNS_KEYS) {
        const uint first = max(own_top, args.other_first), end = min(furthest_end, args.other_end);
        other_head = own_head * heads_per_key + visits % heads_per_key;
        other_top = first + visits++ / heads_per_key * TILE_N;
        return other_top < end;
    }
    const uint root = spans[ELEMENT(ATTENTION_SPANS, own_top, 0)];
    const uint end = min(own_bottom, args.other_end);
    other_head = own_head / heads_per_key;
    other_top = visits++ == 0 ? max(root, args.other_first) : other_top + TILE_N;
    while (other_top < end && end_of(other_top) <= own_top) // a whole branch that no query sees
        other_top = end_of(other_top);
    return other_top < end;
}

#define QUERY_TOP (OWNS_KEYS ? other_top : own_top)
#define KEY_TOP (OWNS_KEYS ? own_top : other_top)

// Loads what the visit's mask and softmax need. Barriers must stand before and after.
void load_visit_facts()
{
    if (OWNS_KEYS)
        load_query_facts(other_top, args.other_end, other_head);
    else
        load_key_ends(other_top, args.other_end);
    for (uint i = THREAD; i < KEY_TILE; i += THREADS)
        if (KEY_TOP + i > QUERY_TOP || key_ends[i] < QUERY_TOP + QUERY_TILE)
            atomicMax(last_masked_visit, visits SHARED_SCOPE);
}

// These three take a row and a column of the tile of scores.
bool sees(uint own, uint other)
{
    const uint key = OWNS_KEYS ? own : other, query = QUERY_TOP + (OWNS_KEYS ? other : own);
    return KEY_TOP + key <= query && query < key_ends[key];
}

// P times 2^P_EXPONENT. Rounding must not lift P above 1.
float probability(uint own, uint other, float score)
{
    return exp2(min(score - query_facts[OWNS_KEYS ? other : own].x, 0.0) + P_EXPONENT);
}

float score_gradient(uint own, uint other, float scaled_p, float dp)
{
    return scaled_p * exp2(-P_EXPONENT) * (dp - query_facts[OWNS_KEYS ? other : own].y);
}

// What turns the product of the stored q and k into a score.
float score_units()
{
    return args.scale * LOG2_E * UNSCALE(ATTENTION_OWN_SCORED) * UNSCALE(ATTENTION_OTHER_SCORED);
}
