/* The adapters' gradients. They sum over tokens, whose sizes differ by orders of magnitude, so they
 * are in f32 at every precision. A task takes TILE columns of x or of dy, through all rows. */
#include "kernels/multiply.h"
#include "kernels/ops.h"

#include <assert.h>

constexpr int RANK_LIMIT = 256;
constexpr int BLOCK_ROWS = 64;

typedef struct {
    float wide[BLOCK_ROWS * TILE];
    float sums[RANK_LIMIT * TILE];
    float turned[TILE * RANK_LIMIT];
} gradient_scratch;

static_assert(sizeof(gradient_scratch) <= LOCAL_BYTES, "a thread's scratch memory is too small");

/* narrow^T (mask * wide), for the columns of `wide` from `first_col`: [rank, TILE]. */
static matrix sum_over_rows(gradient_scratch *scratch, matrix narrow, matrix wide, int first_col,
                            const dropout *mask)
{
    const matrix sums = dense(scratch->sums, narrow.cols, TILE);
    for (int row = 0; row < wide.rows; row += BLOCK_ROWS) {
        const matrix piece = matrix_cols(matrix_rows(wide, row, BLOCK_ROWS), first_col, TILE);
        const matrix block = dense(scratch->wide, piece.rows, TILE);
        matrix_copy(piece, 1, block);
        apply_dropout(mask, row, first_col, block);
        if (row + BLOCK_ROWS < wide.rows)
            matrix_prefetch(
                matrix_cols(matrix_rows(wide, row + BLOCK_ROWS, BLOCK_ROWS), first_col, TILE));
        multiply_floats(by_cols(matrix_rows(narrow, row, BLOCK_ROWS)), block, sums, row > 0);
    }
    return sums;
}

static void add_to_da(worker *self, const lora_gradient_op *o, int part, int col)
{
    const int rank = o->lora.rank;
    const dropout mask = dropout_of(self, &o->lora, part);
    const matrix dt = matrix_cols(matrix_of(self, o->dt), part * rank, rank);
    const matrix da = matrix_rows(matrix_of(self, o->da), part * rank, rank);
    matrix_add(sum_over_rows(self->local, dt, matrix_of(self, o->x), col, &mask),
               matrix_cols(da, col, TILE));
}

static void add_to_db(worker *self, const lora_gradient_op *o, int part, int col)
{
    gradient_scratch *scratch = self->local;
    const lora_part *adapted = &o->lora.parts[part];
    const int rank = o->lora.rank;
    const matrix t = matrix_cols(matrix_of(self, o->t), part * rank, rank);
    const matrix dy = matrix_cols(matrix_of(self, o->dy), adapted->first_col, adapted->cols);
    const matrix db =
        matrix_rows(matrix_of(self, o->db), lora_first_b_row(&o->lora, part), adapted->cols);
    const matrix turned = dense(scratch->turned, TILE, rank);
    matrix_transpose(sum_over_rows(scratch, t, dy, col, &(dropout){}), 1, turned);
    matrix_add(turned, matrix_rows(db, col, TILE));
}

void run_lora_gradient(worker *self, const lora_gradient_op *o)
{
    const lora_group *lora = &o->lora;
    const int a_tasks = lora->count * DIVIDE_UP(o->x.cols, TILE);
    int tasks = a_tasks;
    for (int part = 0; part < lora->count; part++)
        tasks += DIVIDE_UP(lora->parts[part].cols, TILE);
    for (int task; next_task(self, tasks, &task);) {
        if (task < a_tasks) {
            add_to_da(self, o, task % lora->count, task / lora->count * TILE);
            continue;
        }
        int part = 0, col = (task - a_tasks) * TILE;
        while (col >= lora->parts[part].cols)
            col -= ROUND_UP(lora->parts[part].cols, TILE), part++;
        add_to_db(self, o, part, col);
    }
}
