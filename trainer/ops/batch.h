/* What the training loop consumes: steps of examples, cut into passes. */
#ifndef VULKORA_OPS_BATCH_H
#define VULKORA_OPS_BATCH_H

#include "base/error.h"

#include <stdint.h>

/* Row `row` should predict `token`. `weight` counts the examples that ask for it. */
typedef struct {
    int32_t row, token;
    float weight;
} loss_target;

/* A pass holds at most this many targets for each row that it has room for. */
constexpr int TARGETS_PER_ROW_LIMIT = 2;

/* The tokens of one pass, without padding, in depth-first order. Examples that start alike may
 * share those rows. Query i sees key j exactly when j <= i < ends[j]. */
typedef struct {
    int rows;
    const int32_t *tokens;    /* [rows] */
    const int32_t *positions; /* [rows] the depth in the tree, so 0 at each root */
    const int32_t *ends;      /* [rows] the index just past the row's subtree */
    int target_count;
    const loss_target *targets; /* sorted by row */
} token_forest;

typedef struct {
    int64_t examples;
    int64_t tokens;  /* the examples' lengths, summed; sharing does not change it */
    int64_t targets; /* the sum of the target weights over all passes: the loss's divisor */
} step_summary;

/* Steps are a pure function of their index, so a run can repeat one or resume at any. */
typedef struct batch_source batch_source;
struct batch_source {
    int64_t steps_per_epoch; /* step s belongs to epoch s / steps_per_epoch */
    int longest_example;     /* in rows: the smallest pass that works */
    int64_t largest_step;    /* in rows, an upper bound: no pass needs to be larger */
    int sharing_rows; /* the smallest pass that keeps nearly all of sharing's gain; 0 for no gain */
    uint64_t fingerprint; /* of the examples and their order, to recognize changed data */

    /* Sets the rows per pass, at least `longest_example`. The calls below allocate nothing. */
    status (*reserve)(batch_source *self, int pass_rows, error *err);
    status (*begin_step)(batch_source *self, int64_t step, step_summary *out, error *err);
    /* The step's next pass, valid until the next call; nullptr after the last. Each has a target.
     */
    const token_forest *(*next_pass)(batch_source *self);
};

#endif
