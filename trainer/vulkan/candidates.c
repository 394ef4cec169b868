#include "vulkan/candidates.h"

#include "base/numbers.h"

#include <stdio.h>

/* A side of 0 is derived: attention's m from its teams, and its k from the head's size. A coopmat2
 * workgroup counts as `team_rows` teams of 32. */
typedef struct {
    vulkan_tier tier;
    product_shape tile;
    int team_rows, team_cols;
    bool suits_software; /* goes first on a CPU, which has few registers and compiles slowly */
} recipe;

#define PLAIN VULKAN_TIER_PLAIN
#define COOPMAT VULKAN_TIER_COOPMAT
#define COOPMAT2 VULKAN_TIER_COOPMAT2

static const recipe matmul_recipes[] = {
    {COOPMAT2, {128, 256, 64}, 8, 1, false}, /* the most reuse that registers allow */
    {COOPMAT2, {128, 128, 64}, 8, 1, false},
    {COOPMAT2, {128, 128, 32}, 4, 1, false},
    {COOPMAT2, {64, 64, 64}, 4, 1, true},
    {COOPMAT, {128, 128, 32}, 2, 2, false}, /* 64 x 64 for a subgroup: NVIDIA, and AMD at wave64 */
    {COOPMAT, {128, 128, 32}, 2, 4, false}, /* half the registers: AMD at wave32 */
    {COOPMAT, {128, 256, 32}, 2, 4, false},
    {COOPMAT, {128, 128, 64}, 2, 4, false},
    {COOPMAT, {128, 128, 32}, 4, 4, true}, /* 32 x 32 for a subgroup: Intel */
    {COOPMAT, {64, 64, 32}, 2, 2, false},
    {PLAIN, {128, 128, 16}, 16, 16, false}, /* 8 x 8 for an invocation */
    {PLAIN, {64, 128, 16}, 16, 16, false},
    {PLAIN, {64, 64, 16}, 8, 8, true},
    {PLAIN, {64, 32, 32}, 16, 8, false},
    {},
};

/* LoRA's products are bound by the reading of their wide operand, so their slices are deep. */
static const recipe lora_recipes[] = {
    {COOPMAT, {64, 64, 64}, 4, 1, false},
    {COOPMAT, {64, 32, 64}, 4, 1, false},
    {COOPMAT, {64, 16, 64}, 4, 1, true},
    {COOPMAT, {128, 64, 32}, 4, 2, false},
    {COOPMAT, {128, 16, 64}, 8, 1, false},
    {PLAIN, {64, 64, 32}, 16, 16, false},
    {PLAIN, {64, 32, 32}, 16, 8, false},
    {PLAIN, {64, 16, 32}, 16, 4, true},
    {},
};

static const recipe attention_recipes[] = {
    {COOPMAT2, {64, 64, 0}, 4, 1, false},
    {COOPMAT2, {128, 64, 0}, 8, 1, false},
    {COOPMAT2, {64, 32, 0}, 4, 1, false},
    {COOPMAT2, {64, 64, 0}, 8, 1, false}, /* fewer registers, for the backward pass */
    {COOPMAT2, {128, 32, 0}, 8, 1, false},
    {COOPMAT2, {32, 32, 0}, 4, 1, true},
    {COOPMAT, {0, 64, 0}, 4, 1, false}, /* a subgroup has its rows to itself */
    {COOPMAT, {0, 32, 0}, 4, 1, false},
    {COOPMAT, {0, 32, 0}, 8, 1, false},
    {COOPMAT, {0, 32, 0}, 4, 2, false},
    {COOPMAT, {0, 64, 64}, 4, 2, false}, /* large heads go in slices */
    {COOPMAT, {0, 64, 64}, 2, 4, true},
    {PLAIN, {0, 32, 32}, 16, 8, true},
    {PLAIN, {0, 64, 64}, 8, 16, false},
    {PLAIN, {0, 32, 32}, 8, 8, false},
    {},
};

constexpr int PLAIN_RIVALS = 2; /* enough to show up matrix units that are slow, or wrong */
constexpr int QUAD_BYTES = 16;
constexpr int LONG_DEPTH = 8192; /* from here on, terms lost to rounding near f32's error bound */
constexpr int SMALL_SHARED_BYTES = 128; /* NF4's table, and some flags */
constexpr int SUM_REGISTER_LIMIT = 128; /* for an invocation, of the 256 that GPUs have at most */

candidate candidate_start(const gpu_target *target, vulkan_tier tier, int subgroup)
{
    const bool bf16 = target->operand == FORMAT_BF16;
    candidate made = {
        tier,           VARIANT_PLAIN,         subgroup,     .threads = 1,    .team_rows = 1,
        .team_cols = 1, .fragment = {4, 4, 4}, .buffers = 1, .slab_frags = 1, .stage_quads = 1};
    if (tier != PLAIN) {
        made.variant = bf16 ? VARIANT_COOPMAT_BF16 : VARIANT_COOPMAT;
        made.fragment = (bf16 ? target->traits->bf16 : target->traits->f16).fragment;
        made.threads = subgroup;
    }
    return made;
}

static int staged_quads(const candidate *c, int rows, int cols)
{
    return c->tier == PLAIN ? PLAIN_QUADS(rows, cols) : HALF_QUADS(rows, cols);
}

static int slab_quads(const candidate *c, int frags)
{
    const int rows = c->team_rows * c->fragment.m, cols = frags * c->team_cols * c->fragment.n;
    return c->tier == PLAIN ? PLAIN_QUADS(rows, cols) : FLOAT_QUADS(rows, cols);
}

/* Sums leave in the widest slabs that the stage has room for anyway. */
static void fit_slabs(candidate *c, int sum_cols)
{
    for (int frags = 1; frags <= sum_cols; frags++)
        if (sum_cols % frags == 0 && slab_quads(c, frags) <= c->stage_quads)
            c->slab_frags = frags;
    c->stage_quads = MAX(c->stage_quads, slab_quads(c, c->slab_frags));
}

static bool stage_fits(const gpu_target *target, int quads, int other_bytes)
{
    return (size_t)quads * QUAD_BYTES + other_bytes + SMALL_SHARED_BYTES <=
           target->traits->shared_bytes;
}

static bool teams_share_tile(const candidate *c)
{
    return c->tile.m % (c->team_rows * c->fragment.m) == 0 &&
           c->tile.n % (c->team_cols * c->fragment.n) == 0 && c->tile.k % c->fragment.k == 0;
}

/* These three complete a candidate, and say whether the device can run it. */
static bool fit_product(const gpu_target *target, const problem *task, candidate *c)
{
    const product_shape tile = c->tile;
    c->long_sums = target->operand == FORMAT_F32 && task->kind == OP_LINEAR_BACKWARD &&
                   task->outputs >= LONG_DEPTH;
    if (!teams_share_tile(c))
        return false;
    const bool left_along_k = task->kind != OP_LORA_GRADIENT;
    const bool right_along_k = left_along_k && task->mode == MODE_FORWARD;
    const int slice =
        (left_along_k ? staged_quads(c, tile.m, tile.k) : staged_quads(c, tile.k, tile.m)) +
        (right_along_k ? staged_quads(c, tile.n, tile.k) : staged_quads(c, tile.k, tile.n));
    /* A second buffer saves a barrier, which pays where multiplying is as quick as staging. */
    if (c->tier == COOPMAT && problem_is_matmul(task) && stage_fits(target, 2 * slice, 0))
        c->buffers = 2;
    c->stage_quads = c->buffers * slice;
    fit_slabs(c, tile.n / (c->team_cols * c->fragment.n));
    return stage_fits(target, c->stage_quads, 0);
}

static bool fit_attention(const gpu_target *target, const problem *task, candidate *c)
{
    product_shape *tile = &c->tile;
    const int frag_cols = c->team_cols * c->fragment.n;
    const bool resident = tile->k == 0;
    tile->m = c->team_rows * c->fragment.m;
    if (resident)
        tile->k = ROUND_UP(task->heads.size, MAX(frag_cols, c->fragment.k));
    if (!teams_share_tile(c) || tile->k % frag_cols != 0)
        return false;
    const int own = staged_quads(c, tile->m, tile->k), other = staged_quads(c, tile->n, tile->k);
    const int weights = staged_quads(c, tile->m, tile->n);
    c->buffers = resident ? 2 : 1;
    c->stage_quads =
        resident ? MAX(own, 2 * other) : MAX(own, c->tier == PLAIN ? weights : 0) + other;
    fit_slabs(c, ROUND_UP(task->heads.size, tile->k) / frag_cols);
    const int facts = 16 * MAX(tile->m, tile->n);
    return stage_fits(target, c->stage_quads,
                      facts + (c->tier == PLAIN ? 0 : weights * QUAD_BYTES));
}

static bool fit_block(const gpu_target *target, const problem *task, candidate *c)
{
    const gpu_traits *traits = target->traits;
    const bool bf16 = target->operand == FORMAT_BF16;
    c->variant = target->rehearses ? VARIANT_REHEARSAL
                 : bf16            ? VARIANT_COOPMAT2_BF16
                                   : VARIANT_COOPMAT2;
    c->threads = 32 * c->team_rows;
    product_shape unit = (bf16 ? traits->bf16 : traits->f16).block_units[c->threads / 256];
    if (target->rehearses) {
        unit = c->fragment;
        c->threads = c->subgroup;
    }
    if (unit.m == 0)
        return false;
    product_shape *tile = &c->tile;
    int side = MAX(unit.n, unit.k); /* attention's blocks are multiplied both ways */
    if (problem_is_attention(task))
        tile->k = ROUND_UP(task->heads.size, side);
    else
        side = unit.n * (c->buffers = task->mode == MODE_FORWARD && task->gated ? 2 : 1);

    const bool sums_parts = task->divided && task->kind != OP_LINEAR;
    return !sums_parts && !task->dropout && tile->m % unit.m == 0 && tile->n % side == 0 &&
           tile->k % unit.k == 0 && MAX(tile->n, tile->k) <= traits->block_dimension_limit;
}

static bool registers_suffice(const gpu_target *target, const problem *task, const candidate *c)
{
    int sums = c->tile.m * c->tile.n, limit = SUM_REGISTER_LIMIT;
    if (problem_is_attention(task))
        sums = c->tile.m * ROUND_UP(task->heads.size, c->tile.k) *
               (task->mode == MODE_BACKWARD_KEYS ? 2 : 1);
    if (c->long_sums)
        limit /= 4; /* two sets of sums, and f32 operands beside them */
    if (target->traits->info.type == VULKAN_SOFTWARE && c->tier != PLAIN)
        limit *= target->rehearses ? 32 : 4; /* its subgroups are small, and its stack is not */
    return sums <= limit * c->threads;
}

static bool fit(const gpu_target *target, const problem *task, candidate *c)
{
    const gpu_traits *traits = target->traits;
    const bool fits = c->tier == COOPMAT2          ? fit_block(target, task, c)
                      : problem_is_attention(task) ? fit_attention(target, task, c)
                                                   : fit_product(target, task, c);
    const bool whole_subgroups =
        c->subgroup == 0 ||
        (c->threads % c->subgroup == 0 && c->threads / c->subgroup <= traits->subgroups_limit);
    return fits && whole_subgroups && c->threads <= traits->thread_limit &&
           registers_suffice(target, task, c);
}

/* lavapipe's fragments have half the side of a GPU's, so there its tiles do too: they keep their
 * structure, and their code stays small enough to compile. A rehearsal has a single subgroup. */
static product_shape tile_of(const gpu_target *target, const problem *task, const recipe *r)
{
    const bool halved = target->traits->info.type == VULKAN_SOFTWARE && r->tier == COOPMAT &&
                        (problem_is_matmul(task) || problem_is_attention(task));
    const int divisor = r->tier == COOPMAT2 && target->rehearses ? 4 : halved ? 2 : 1;
    return (product_shape){r->tile.m / divisor, r->tile.n / divisor, r->tile.k / divisor};
}

/* Adds a recipe at each subgroup size, and with each way of decoding. */
static int add_recipe(const gpu_target *target, const problem *task, const recipe *r,
                      candidate *out, int count)
{
    const gpu_traits *traits = target->traits;
    const bool nf4 = problem_is_matmul(task) && task->format == WEIGHT_NF4;
    const bool blocks = problem_is_matmul(task) && task->format == WEIGHT_BLOCKS;
    const bool pins = r->tier != PLAIN || traits->least_subgroup < traits->most_subgroup;
    for (int size = traits->most_subgroup; size >= traits->least_subgroup; size /= 2) {
        candidate c = candidate_start(target, r->tier, pins ? size : 0);
        c.tile = tile_of(target, task, r);
        c.team_rows = r->team_rows;
        c.team_cols = r->team_cols;
        c.threads *= r->team_rows * r->team_cols;
        if (!fit(target, task, &c))
            continue;
        if (!blocks && (!nf4 || r->tier != COOPMAT2) && count < CANDIDATE_LIMIT)
            out[count++] = c;
        c.decodes = true;
        if ((blocks || (nf4 && r->tier != PLAIN)) && count < CANDIDATE_LIMIT)
            out[count++] = c;
    }
    return count;
}

static int add_tier(const gpu_target *target, const problem *task, vulkan_tier tier, candidate *out,
                    int count)
{
    const recipe *recipes = problem_is_matmul(task)      ? matmul_recipes
                            : problem_is_attention(task) ? attention_recipes
                                                         : lora_recipes;
    const bool whole_group = task->kind != OP_LORA_UP_BACKWARD && !task->dropout;
    const int useful_cols = recipes == lora_recipes
                                ? MAX(16, 2 * task->rank * (whole_group ? task->parts : 1) - 1)
                                : TILE_LIMIT;
    const bool software = target->traits->info.type == VULKAN_SOFTWARE;
    for (int round = 0; round < 2; round++)
        for (const recipe *r = recipes; r->tier; r++)
            if (r->tier == tier && r->tile.n <= useful_cols &&
                (!software || r->suits_software) == (round == 0))
                count = add_recipe(target, task, r, out, count);
    return count;
}

int candidates_list(const gpu_target *target, const problem *task, candidate out[CANDIDATE_LIMIT])
{
    int count = 0;
    for (vulkan_tier tier = target->tier; tier >= PLAIN && (count == 0 || target->lower_tiers);
         tier--) {
        const int above = count;
        count = add_tier(target, task, tier, out, count);
        if (tier == PLAIN && above > 0)
            count = MIN(count, above + PLAIN_RIVALS);
    }
    return count;
}

candidate_name candidate_describe(const candidate *self)
{
    char subgroup[32] = "";
    if (self->subgroup > 0)
        snprintf(subgroup, sizeof subgroup, " in subgroups of %d", self->subgroup);
    candidate_name name;
    snprintf(name.text, sizeof name.text, "%s %dx%dx%d, %d threads%s%s",
             vulkan_tier_name(self->tier), self->tile.m, self->tile.n, self->tile.k, self->threads,
             subgroup, self->decodes ? ", decoding first" : "");
    return name;
}
