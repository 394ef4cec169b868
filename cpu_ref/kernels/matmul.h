/* The one driver of all large products, whatever their arithmetic, weight format and direction.
 *
 * First the team packs the left factors. Then each task takes TILE columns of the result for many
 * rows: it decodes one block of a right factor at a time, multiplies all its rows by it, and hands
 * the finished sums to the op while they are still in the cache. */
#ifndef VULKORA_KERNELS_MATMUL_H
#define VULKORA_KERNELS_MATMUL_H

#include "kernels/multiply.h"

constexpr int TERM_LIMIT = LORA_PART_LIMIT + WEIGHT_RUN_LIMIT;

/* product_mask * ((left_mask * left) right) */
typedef struct {
    matrix left;
    right_factor right;
    dropout left_mask, product_mask;
} matmul_term;

typedef struct {
    int rows, cols;
    /* The result is their sum. The last is best the largest. */
    matmul_term terms[TERM_LIMIT];
    int term_count;
    /* Whether to finish each column of the second half after its partner in the first, in the same
     * task. Then `cols` is a multiple of 2 TILE. */
    bool pairs_halves;
    /* Receives each element once, in pieces that start at that row and column. The rows of `sums`
     * may be read in whole vectors. */
    void (*finish)(const void *context, matrix sums, int row, int col);
    const void *context;
    /* What `finish` reads or writes at the same rows and columns, for the driver to prefetch. Those
     * that are absent are passed over. */
    matrix touched[4];
} matmul;

#define matmul_run PER_SET(matmul_run)
void matmul_run(worker *self, const matmul *product);

/* The shared scratch memory for a term with this left factor, or for `parts` terms that divide it.
 */
#define matmul_shared_bytes PER_SET(matmul_shared_bytes)
size_t matmul_shared_bytes(cpu_mode mode, view left, int parts);

#endif
