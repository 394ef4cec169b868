#include "kernels/matmul.h"

#include <assert.h>

constexpr int TASK_ROW_LIMIT = 780; /* whole register tiles, in every arithmetic */
/* Decoding a panel takes as long as multiplying this many rows by it. */
constexpr int DECODE_COST_ROWS = 24;
constexpr int FEW_ROWS = 8; /* then a task takes several panels, as one run of memory */
constexpr int TASK_PANEL_LIMIT = 64;

typedef struct {
    panel right;
    float sums[TASK_ROW_LIMIT * TILE];
    float masked_sums[TILE_ROWS * TILE];
    float row[STREAM_DEPTH_LIMIT];
} matmul_scratch;

static_assert(sizeof(matmul_scratch) <= LOCAL_BYTES, "a thread's scratch memory is too small");

/* A term's left factor, packed as [blocks][rows] rows. */
typedef struct {
    const matmul_term *term;
    const arithmetic *kind;
    int rows, block_depth, blocks;
    span cols; /* of the result */
    uint8_t *packed;
    bool borrows; /* the packed rows of an earlier term */
} packed_term;

typedef struct {
    const matmul *product;
    packed_term terms[TERM_LIMIT];
    matmul_scratch *scratch;
    int row_unit; /* the register tile of the last term */
    bool streams; /* whether that term does, as for a lone row */
    int next_col; /* of the panel that this thread will probably take next */
} matmul_job;

static const arithmetic *arithmetic_for(cpu_mode mode, bool folded, const matmul_term *term)
{
    const tiled_run *weight = term->right.weight;
    if (mode == CPU_SERVE && weight && !weight_is_float(weight->format))
        return byte_arithmetic(weight->format, term->left.rows == 1);
    if (mode == CPU_SERVE && weight && term->left.rows == 1)
        return &tile_arithmetic;
    return mode == CPU_TRAIN_MIXED && HAS_PAIR_PRODUCTS ? pair_arithmetic(folded)
                                                        : &float_arithmetic;
}

size_t matmul_shared_bytes(cpu_mode mode, view left, int parts)
{
    const arithmetic *widest = arithmetic_for(mode, false, &(matmul_term){});
    const size_t tiles = (size_t)DIVIDE_UP(left.cols, TILE) + parts - 1;
    return left.range.capacity * tiles * widest->row_bytes(TILE) + (size_t)parts * 64;
}

static int depth_of_block(const packed_term *self, int block)
{
    const int depth = MIN(self->block_depth, self->term->left.cols - block * self->block_depth);
    return ROUND_UP(depth, self->kind->depth_unit);
}

static uint8_t *packed_row(const packed_term *self, int block, int row)
{
    return self->packed + self->kind->row_bytes(self->block_depth) * block * self->rows +
           self->kind->row_bytes(depth_of_block(self, block)) * row;
}

static int factor_cols(const right_factor *right)
{
    if (right->weight)
        return right->transposed ? right->weight->rows : right->weight->cols;
    return right->transposed ? right->values.rows : right->values.cols;
}

static bool packs_alike(const packed_term *a, const packed_term *b)
{
    const matmul_term *first = a->term, *second = b->term;
    return a->kind == b->kind && first->left.data == second->left.data &&
           first->left.cols == second->left.cols && first->left_mask.threshold == 0 &&
           second->left_mask.threshold == 0;
}

/* Takes its memory from `*unused`, unless an earlier term has the same rows. */
static packed_term plan_term(const matmul_job *job, int index, const worker *thread,
                             uint8_t **unused)
{
    const matmul_term *term = &job->product->terms[index];
    const arithmetic *kind = arithmetic_for(thread->mode, thread->folds_pairs, term);
    const int depth = term->left.cols, blocks = DIVIDE_UP(depth, kind->depth_limit);
    const int block_depth = ROUND_UP(DIVIDE_UP(depth, blocks), TILE);
    packed_term planned = {
        .term = term,
        .kind = kind,
        .rows = term->left.rows,
        .block_depth = block_depth,
        .blocks = DIVIDE_UP(depth, block_depth),
        .cols = {term->right.first_col, term->right.first_col + factor_cols(&term->right)},
        .packed = *unused,
    };
    for (const packed_term *earlier = job->terms; earlier < job->terms + index; earlier++) {
        if (packs_alike(earlier, &planned)) {
            planned.packed = earlier->packed;
            planned.borrows = true;
            return planned;
        }
    }
    const size_t bytes = (size_t)(packed_row(&planned, planned.blocks - 1, planned.rows) - *unused);
    *unused += ROUND_UP(bytes, 64);
    return planned;
}

static void pack_rows(const packed_term *self, span rows, float *staging)
{
    const matmul_term *term = self->term;
    for (int row = rows.first; row < rows.end; row++) {
        for (int block = 0; block < self->blocks; block++) {
            const int first = block * self->block_depth, depth = depth_of_block(self, block);
            matrix values = matrix_cols(matrix_rows(term->left, row, 1), first, depth);
            if (row + 1 < rows.end) {
                matrix_prefetch(matrix_cols(matrix_rows(term->left, row + 1, 1), first, depth));
                matrix_prefetch(dense((float *)packed_row(self, block, row + 1), 1,
                                      (int)(self->kind->row_bytes(depth) / sizeof(float))));
            }
            if (values.cols < depth || term->left_mask.threshold > 0) {
                matrix_copy(values, 1, dense(staging, 1, depth));
                values = dense(staging, 1, depth);
                apply_dropout(&term->left_mask, row, first, values);
            }
            self->kind->pack_row(values.data, depth, packed_row(self, block, row));
        }
    }
}

static bool covers(const packed_term *self, int first_col)
{
    return self->cols.first < first_col + TILE && self->cols.end > first_col;
}

/* The tiles of the next block of a weight, which are prefetched a little at a time. */
typedef struct {
    const uint8_t *tile;
    size_t tile_bytes, tile_step, done;
    int tiles;
} weight_cursor;

static weight_cursor tiles_after(const matmul_job *job, const packed_term *self, int block)
{
    const right_factor *factor = &self->term->right;
    const bool same_panel = block + 1 < self->blocks;
    const int col = same_panel ? job->scratch->right.first_col : job->next_col;
    if (!factor->weight || !covers(self, col) || job->product->rows <= FEW_ROWS)
        return (weight_cursor){};
    const int next = same_panel ? block + 1 : 0;
    const size_t bytes = factor->weight->tile_bytes;
    return (weight_cursor){
        .tile = factor_tile(factor, next * self->block_depth, col),
        .tile_bytes = bytes,
        .tile_step = factor->transposed ? bytes : bytes * DIVIDE_UP(self->cols.end, TILE),
        .tiles = DIVIDE_UP(depth_of_block(self, next), TILE),
    };
}

static void prefetch_weights(weight_cursor *self, size_t bytes)
{
    for (size_t i = 0; i < bytes && self->tiles > 0; i += 64) {
        __builtin_prefetch(self->tile + self->done, 0, 2);
        self->done += 64;
        if (self->done == self->tile_bytes && --self->tiles > 0) {
            self->tile += self->tile_step;
            self->done = 0;
        }
    }
}

static void prefetch_outputs(const matmul *product, int row, int rows, int col)
{
    for (size_t i = 0; i < COUNT_OF(product->touched); i++) {
        const matrix whole = product->touched[i];
        if (whole.data && col < whole.cols)
            matrix_prefetch(matrix_cols(matrix_rows(whole, row, rows), col, TILE));
    }
}

/* Adds the product of one block to the sums of `rows`; after the last, hands them over. */
static void multiply_block(const matmul_job *job, const packed_term *self, int block, span rows,
                           bool is_last)
{
    const matmul *product = job->product;
    const panel *right = &job->scratch->right;
    const dropout *mask = &self->term->product_mask;
    const matrix all_sums = dense(job->scratch->sums, rows.end - rows.first, TILE);
    const uint8_t *left = packed_row(self, block, rows.first);
    const int step = self->kind->tile_rows;
    const size_t left_step = step * self->kind->row_bytes(right->depth);
    weight_cursor ahead = tiles_after(job, self, block);
    const size_t ahead_step = ahead.tiles * ahead.tile_bytes / DIVIDE_UP(all_sums.rows, step);
    for (int row = rows.first; row < rows.end; row += step, left += left_step) {
        const matrix sums = matrix_rows(all_sums, row - rows.first, step);
        prefetch_weights(&ahead, ahead_step);
        if (is_last)
            prefetch_outputs(product, row, sums.rows, right->first_col);
        if (mask->threshold > 0) {
            const matrix masked = dense(job->scratch->masked_sums, sums.rows, TILE);
            memset(masked.data, 0, sizeof job->scratch->masked_sums);
            self->kind->multiply(left, sums.rows, right, masked.data);
            apply_dropout(mask, row, right->first_col, masked);
            matrix_add(masked, sums);
        } else {
            self->kind->multiply(left, sums.rows, right, sums.data);
        }
        if (is_last)
            product->finish(product->context,
                            matrix_cols(sums, 0, product->cols - right->first_col), row,
                            right->first_col);
    }
}

/* The caller has set the panel's first column. */
static void load_block(const packed_term *self, int block, panel *right)
{
    right->factor = &self->term->right;
    right->cols = (span){MAX(self->cols.first - right->first_col, 0) / LANES * LANES,
                         ROUND_UP(MIN(self->cols.end - right->first_col, TILE), LANES)};
    right->first_depth = block * self->block_depth;
    right->depth = depth_of_block(self, block);
    self->kind->load_panel(right);
}

/* The result's columns [first_col, first_col + TILE), for `rows`. */
static void multiply_panel(const matmul_job *job, int first_col, span rows)
{
    panel *right = &job->scratch->right;
    right->first_col = first_col;
    memset(job->scratch->sums, 0, (size_t)(rows.end - rows.first) * TILE * sizeof(float));
    const packed_term *last = &job->terms[job->product->term_count - 1];
    while (!covers(last, first_col))
        last--;
    for (const packed_term *term = job->terms; term <= last; term++) {
        if (!covers(term, first_col))
            continue;
        for (int block = 0; block < term->blocks; block++) {
            load_block(term, block, right);
            multiply_block(job, term, block, rows, term == last && block == term->blocks - 1);
        }
    }
}

/* Adds a term's share of some panels of a lone row, whose sums lie end to end. */
static void add_to_lone_row(const matmul_job *job, const packed_term *self, span panels,
                            float *sums)
{
    const int first = MAX(panels.first, self->cols.first / TILE);
    const int end = MIN(panels.end, DIVIDE_UP(self->cols.end, TILE));
    if (first >= end)
        return;
    sums += (first - panels.first) * TILE;
    if (self->kind->stream) {
        self->kind->stream(self->packed, self->term->right.weight, first - self->cols.first / TILE,
                           end - first, sums);
        return;
    }
    panel *right = &job->scratch->right;
    for (int i = first; i < end; i++, sums += TILE) {
        right->first_col = i * TILE;
        for (int block = 0; block < self->blocks; block++) {
            load_block(self, block, right);
            self->kind->multiply(packed_row(self, block, 0), 1, right, sums);
        }
    }
}

/* For generating, so without dropout. */
static void multiply_lone_row(const matmul_job *job, span panels)
{
    const matmul *product = job->product;
    float *sums = job->scratch->sums;
    memset(sums, 0, (size_t)(panels.end - panels.first) * TILE * sizeof *sums);
    for (int i = 0; i < product->term_count; i++)
        add_to_lone_row(job, &job->terms[i], panels, sums);
    for (int col = panels.first * TILE; col < panels.end * TILE; col += TILE, sums += TILE)
        product->finish(product->context, matrix_cols(dense(sums, 1, TILE), 0, product->cols - col),
                        0, col);
}

/* The result is cut into pieces: bands of rows by groups of panels. Each is a task, but for the
 * last few, which would leave threads idle: their rows are sliced again. */
typedef struct {
    int panels; /* of the first half, where halves are paired */
    int bands, groups, whole_pieces, slices, tasks;
} task_plan;

static int best_slices(int pieces, int rows, int threads)
{
    int best = 1, least_time = INT32_MAX;
    for (int slices = 1; slices <= MIN(threads, DIVIDE_UP(rows, 2 * TILE_ROWS)); slices++) {
        const int time = DIVIDE_UP(pieces * slices, threads) * (rows / slices + DECODE_COST_ROWS);
        if (time < least_time) {
            best = slices;
            least_time = time;
        }
    }
    return best;
}

static task_plan plan_tasks(const matmul *product, int threads)
{
    const int panels = DIVIDE_UP(product->cols, TILE) / (product->pairs_halves ? 2 : 1);
    task_plan plan = {.panels = panels, .bands = DIVIDE_UP(product->rows, TASK_ROW_LIMIT)};
    /* Two for each thread at least, so that one that is held up can be made up for. */
    const int runs = threads * MAX(2, DIVIDE_UP(panels, TASK_PANEL_LIMIT * threads));
    plan.groups = product->rows > FEW_ROWS ? panels : MIN(panels, runs);
    const int pieces = plan.bands * plan.groups, left_over = pieces % threads;
    plan.whole_pieces = pieces - left_over;
    plan.slices = best_slices(left_over, product->rows / plan.bands, threads);
    plan.tasks = plan.whole_pieces + left_over * plan.slices;
    return plan;
}

static void run_task(matmul_job *job, const task_plan *plan, int task, int threads)
{
    const int unit = job->row_unit;
    const int sliced = task - plan->whole_pieces;
    const int piece = sliced < 0 ? task : plan->whole_pieces + sliced / plan->slices;
    span rows = piece_of(job->product->rows, unit, plan->bands, piece / plan->groups);
    if (sliced >= 0) {
        const span slice =
            piece_of(rows.end - rows.first, unit, plan->slices, sliced % plan->slices);
        rows = (span){rows.first + slice.first, rows.first + slice.end};
    }
    const span panels = piece_of(plan->panels, 1, plan->groups, piece % plan->groups);
    if (job->streams) {
        multiply_lone_row(job, panels);
        if (job->product->pairs_halves)
            multiply_lone_row(job, (span){plan->panels + panels.first, plan->panels + panels.end});
        return;
    }
    for (int i = panels.first; i < panels.end; i++) {
        if (job->product->pairs_halves) {
            job->next_col = (plan->panels + i) * TILE;
            multiply_panel(job, i * TILE, rows);
        }
        job->next_col = (i + threads) * TILE;
        multiply_panel(job, (job->product->pairs_halves ? plan->panels + i : i) * TILE, rows);
    }
}

void matmul_run(worker *self, const matmul *product)
{
    matmul_job job = {.product = product, .scratch = self->local, .row_unit = 1};
    uint8_t *unused = self->shared;
    int depth = 0;
    for (int i = 0; i < product->term_count; i++) {
        job.terms[i] = plan_term(&job, i, self, &unused);
        job.row_unit = job.terms[i].kind->tile_rows;
        job.streams = job.terms[i].kind->stream != nullptr;
        depth += product->terms[i].left.cols;
    }
    for (span rows; next_rows(self, product->rows, depth, &rows);) {
        for (int i = 0; i < product->term_count; i++) {
            if (!job.terms[i].borrows)
                pack_rows(&job.terms[i], rows, job.scratch->row);
        }
    }
    const task_plan plan = plan_tasks(product, self->threads);
    for (int task; next_task(self, plan.tasks, &task);)
        run_task(&job, &plan, task, self->threads);
}
