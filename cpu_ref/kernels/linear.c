/* The ops that are one large product: each states its terms, and what becomes of the sums. */
#include "kernels/matmul.h"
#include "kernels/ops.h"

static matrix part_of_b(const worker *self, const lora_group *lora, int part)
{
    return matrix_rows(matrix_of(self, lora->b), lora_first_b_row(lora, part),
                       lora->parts[part].cols);
}

/* Without dropout, the parts of A act as one. */
static int parts_of_a(const lora_group *lora)
{
    return view_present(lora->row_keys) ? lora->count : MIN(lora->count, 1);
}

static int rows_of_each_a(const lora_group *lora)
{
    return lora->count * lora->rank / parts_of_a(lora);
}

typedef struct {
    matrix bias, residual, y, gated;
    bool gates_at_once;
} linear_outputs;

static void apply_gate(const linear_outputs *out, span rows, span cols)
{
    const int half = out->gated.cols;
    const matrix gates = matrix_cols(out->y, 0, half), ups = matrix_cols(out->y, half, half);
    const matrix gated = out->gated;
    for (int row = rows.first; row < rows.end; row++) {
        for (int col = cols.first; col < cols.end; col += LANES) {
            const vfloat gate = matrix_load(gates, row, col);
            matrix_store(gated, row, col, gate * sigmoid(gate) * matrix_load(ups, row, col));
        }
    }
}

static void finish_linear(const void *context, matrix sums, int first_row, int first_col)
{
    const linear_outputs *out = context;
    const matrix bias = out->bias, residual = out->residual, y = out->y;
    for (int i = 0, row = first_row; i < sums.rows; i++, row++) {
        for (int j = 0, col = first_col; j < sums.cols; j += LANES, col += LANES) {
            vfloat sum = load(matrix_at(sums, i, j));
            if (bias.data)
                sum += matrix_load(bias, 0, col);
            if (residual.data)
                sum += matrix_load(residual, row, col);
            matrix_store(y, row, col, sum);
        }
    }
    const int gate_col = first_col - out->gated.cols;
    if (out->gates_at_once && gate_col >= 0)
        apply_gate(out, (span){first_row, first_row + sums.rows},
                   (span){gate_col, gate_col + TILE});
}

void run_linear(worker *self, const linear_op *o)
{
    const bool gated = view_present(o->gated);
    const linear_outputs out = {optional_matrix_of(self, o->bias),
                                optional_matrix_of(self, o->residual), matrix_of(self, o->y),
                                optional_matrix_of(self, o->gated),
                                .gates_at_once = gated && o->gated.cols % TILE == 0};
    matmul product = {.rows = o->y.rows,
                      .cols = o->y.cols,
                      .pairs_halves = out.gates_at_once,
                      .finish = finish_linear,
                      .context = &out,
                      .touched = {out.y, out.residual, out.gated}};
    const lora_group *lora = &o->lora;
    for (int part = 0; part < lora->count; part++) {
        product.terms[product.term_count++] = (matmul_term){
            .left = matrix_cols(matrix_of(self, o->t), part * lora->rank, lora->rank),
            .right = {.values = part_of_b(self, lora, part),
                      .transposed = true,
                      .first_col = lora->parts[part].first_col},
        };
    }
    const tiled_weight *weight = &self->weights[o->weight];
    for (const tiled_run *run = weight->runs; run < weight->runs + weight->run_count; run++) {
        product.terms[product.term_count++] = (matmul_term){
            .left = matrix_of(self, o->x),
            .right = {.weight = run, .transposed = true, .first_col = run->first_row},
        };
    }
    matmul_run(self, &product);
    if (gated && !out.gates_at_once) {
        for (span rows; next_rows(self, o->y.rows, o->y.cols, &rows);)
            apply_gate(&out, rows, (span){0, o->gated.cols});
    }
}

static void finish_plain(const void *context, matrix sums, int row, int col)
{
    const matrix *out = context;
    matrix_copy(sums, 1, matrix_cols(matrix_rows(*out, row, sums.rows), col, sums.cols));
}

typedef struct {
    matrix gate, up, dgate, dup;
} gate_gradients;

static void finish_through_gate(const void *context, matrix sums, int first_row, int first_col)
{
    const gate_gradients out = *(const gate_gradients *)context;
    for (int i = 0, row = first_row; i < sums.rows; i++, row++) {
        for (int j = 0, col = first_col; j < sums.cols; j += LANES, col += LANES) {
            const vfloat gate = matrix_load(out.gate, row, col), up = matrix_load(out.up, row, col);
            const vfloat open = sigmoid(gate), passed = load(matrix_at(sums, i, j)) * open;
            matrix_store(out.dgate, row, col, passed * up * multiply_add(gate, 1 - open, splat(1)));
            matrix_store(out.dup, row, col, passed * gate);
        }
    }
}

void run_linear_backward(worker *self, const linear_backward_op *o)
{
    const tiled_weight *weight = &self->weights[o->weight];
    const int cols = weight->runs[0].cols;
    const matrix dx = matrix_of(self, o->dx), gate_up = optional_matrix_of(self, o->gate_up);
    matmul product = {
        .rows = dx.rows, .cols = cols, .finish = finish_plain, .context = &dx, .touched = {dx}};
    gate_gradients gates;
    if (gate_up.data) {
        gates = (gate_gradients){matrix_cols(gate_up, 0, cols), matrix_cols(gate_up, cols, cols),
                                 matrix_cols(dx, 0, cols), matrix_cols(dx, cols, cols)};
        product.finish = finish_through_gate;
        product.context = &gates;
        product.touched[1] = gates.dup;
        product.touched[2] = gates.gate;
        product.touched[3] = gates.up;
    }
    const lora_group *lora = &o->lora;
    for (int part = 0; part < parts_of_a(lora); part++) {
        const int ranks = rows_of_each_a(lora);
        product.terms[product.term_count++] = (matmul_term){
            .left = matrix_cols(matrix_of(self, o->dt), part * ranks, ranks),
            .right = {.values = matrix_rows(matrix_of(self, lora->a), part * ranks, ranks)},
            .product_mask = dropout_of(self, lora, part),
        };
    }
    for (const tiled_run *run = weight->runs; run < weight->runs + weight->run_count; run++) {
        product.terms[product.term_count++] = (matmul_term){
            .left = matrix_cols(matrix_of(self, o->dy), run->first_row, run->rows),
            .right = {.weight = run},
        };
    }
    matmul_run(self, &product);
}

/* t or dt. */
typedef struct {
    const lora_group *lora;
    matrix narrow;
} low_rank_output;

static void finish_low_rank(const void *context, matrix sums, int row, int first_col)
{
    const low_rank_output *out = context;
    const int rank = out->lora->rank;
    const matrix rows = matrix_rows(out->narrow, row, sums.rows);
    for (int col = first_col, end; col < first_col + sums.cols; col = end) {
        end = MIN(first_col + sums.cols, ROUND_UP(col + 1, rank));
        matrix_copy(matrix_cols(sums, col - first_col, end - col),
                    out->lora->parts[col / rank].scale, matrix_cols(rows, col, end - col));
    }
}

static matmul low_rank_product(const low_rank_output *out)
{
    return (matmul){.rows = out->narrow.rows,
                    .cols = out->narrow.cols,
                    .finish = finish_low_rank,
                    .context = out};
}

/* A lone row meets each row of A once, so packing A would cost more than the product. */
static void lora_down_of_one_row(worker *self, const lora_down_op *o)
{
    const matrix x = matrix_of(self, o->x), a = matrix_of(self, o->lora.a),
                 t = matrix_of(self, o->t);
    for (span ranks; next_rows(self, a.rows, a.cols, &ranks);) {
        for (int i = ranks.first; i < ranks.end; i++)
            t.data[i] = o->lora.parts[i / o->lora.rank].scale * row_dot(x, matrix_rows(a, i, 1), 0);
    }
}

void run_lora_down(worker *self, const lora_down_op *o)
{
    if (o->x.rows == 1 && !view_present(o->lora.row_keys)) {
        lora_down_of_one_row(self, o);
        return;
    }
    const low_rank_output out = {&o->lora, matrix_of(self, o->t)};
    matmul product = low_rank_product(&out);
    for (int part = 0; part < parts_of_a(&o->lora); part++) {
        const int ranks = rows_of_each_a(&o->lora);
        product.terms[product.term_count++] = (matmul_term){
            .left = matrix_of(self, o->x),
            .left_mask = dropout_of(self, &o->lora, part),
            .right = {.values = matrix_rows(matrix_of(self, o->lora.a), part * ranks, ranks),
                      .transposed = true,
                      .first_col = part * ranks},
        };
    }
    matmul_run(self, &product);
}

void run_lora_up_backward(worker *self, const lora_up_backward_op *o)
{
    const low_rank_output out = {&o->lora, matrix_of(self, o->dt)};
    matmul product = low_rank_product(&out);
    for (int part = 0; part < o->lora.count; part++) {
        const lora_part *adapted = &o->lora.parts[part];
        product.terms[product.term_count++] = (matmul_term){
            .left = matrix_cols(matrix_of(self, o->dy), adapted->first_col, adapted->cols),
            .right = {.values = part_of_b(self, &o->lora, part), .first_col = part * o->lora.rank},
        };
    }
    matmul_run(self, &product);
}
