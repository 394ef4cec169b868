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

// Backward: L and delta. Visits alternate between two halves, so one barrier a visit is enough.
shared vec2 query_facts[OWNS_KEYS ? 2 * QUERY_TILE : QUERY_TILE];
shared uint key_ends[KEY_TILE];
shared uint least_offered;

uint own_head, own_top, own_bottom, heads_per_key;
uint visits = 0, other_head, other_top, other_end;
// A visit is clear if every query sees every key, so that it needs no mask. Those that end by
// `clear_end` are, once past the diagonal.
uint clear_end = 0;

#define QUERY_TOP (OWNS_KEYS ? other_top : own_top)
#define KEY_TOP (OWNS_KEYS ? own_top : other_top)
#define FACTS_OF(query) query_facts[(OWNS_KEYS ? visits % 2 * QUERY_TILE : 0) + (query)]

uint group_min(uint value)
{
    barrier();
    if (THREAD == 0)
        least_offered = ~0u;
    barrier();
    atomicMin(least_offered, value SHARED_SCOPE);
    barrier();
    return least_offered;
}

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
        FACTS_OF(i) = vec2(-FAR_BELOW, 0);
        if (row < end)
            FACTS_OF(i) =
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
    own_bottom = min(own_top + TILE_M, args.own_end);
    if (OWNS_KEYS) {
        load_key_ends(own_top, args.own_end);
        uint nearest = ~0u, furthest = 0;
        for (uint i = THREAD; i < KEY_TILE; i += THREADS) {
            nearest = min(nearest, key_ends[i]);
            furthest = max(furthest, key_ends[i]);
        }
        clear_end = min(group_min(nearest), args.other_end);
        other_end = min(~group_min(~furthest), args.other_end);
        return;
    }
    other_head = own_head / heads_per_key;
    other_top = max(spans[ELEMENT(ATTENTION_SPANS, own_top, 0)], args.other_first);
    other_end = min(own_bottom, args.other_end);
    if (!FORWARD)
        load_query_facts(own_top, args.own_end, own_head);
    barrier();
}

bool visit_is_clear()
{
    return other_top + TILE_N <= clear_end && (!OWNS_KEYS || other_top + 1 >= own_bottom);
}

// Skips the branches that no own query sees, then finds how far on all of them see every key.
void survey_keys()
{
    while (other_top < other_end && end_of(other_top) <= own_top)
        other_top = end_of(other_top);
    const uint end = min(own_top + 1, other_end);
    if (other_top + TILE_N > end || end_of(other_top) < own_bottom)
        return;
    uint first_hidden = end;
    for (uint key = other_top + THREAD; key < end; key += THREADS)
        first_hidden = end_of(key) < own_bottom ? min(first_hidden, key) : first_hidden;
    clear_end = group_min(first_hidden);
}

// Moves to the next tile of other rows, whether or not it matters.
void advance()
{
    if (OWNS_KEYS) {
        other_head = own_head * heads_per_key + visits % heads_per_key;
        other_top = max(own_top, args.other_first) + visits / heads_per_key * TILE_N;
    } else if (visits > 0) {
        other_top += TILE_N;
    }
    visits++;
}

// Moves on from a tile that does not matter. False when none is left.
bool find_visit()
{
    if (!OWNS_KEYS && !visit_is_clear())
        survey_keys();
    return other_top < other_end;
}

// Loads what the visit's mask and softmax need. A barrier must follow and, for a visit of keys
// that is not clear, go before.
void load_visit_facts(bool clear)
{
    if (OWNS_KEYS)
        load_query_facts(other_top, args.other_end, other_head);
    else if (!clear)
        load_key_ends(other_top, args.other_end);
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
    return exp2(min(score - FACTS_OF(OWNS_KEYS ? other : own).x, 0.0) + P_EXPONENT);
}

float score_gradient(uint own, uint other, float scaled_p, float dp)
{
    return scaled_p * exp2(-P_EXPONENT) * (dp - FACTS_OF(OWNS_KEYS ? other : own).y);
}

// What turns the product of the stored q and k into a score.
float score_units()
{
    return args.scale * LOG2_E * UNSCALE(ATTENTION_OWN_SCORED) * UNSCALE(ATTENTION_OTHER_SCORED);
}
