/* Lays out one step's examples as passes of token forests.
 *
 * Sorted by their tokens, examples are the leaves of their prefix tree in depth-first order, and
 * each adds only the rows after what it has in common with the one before. A pass is a run of
 * them: the runs are as few as fit, and then as even as they can be. */
#ifndef VULKORA_DATASETS_FOREST_H
#define VULKORA_DATASETS_FOREST_H

#include "datasets/dataset.h"

/* Row i holds tokens[i] and predicts next[i], unless that is NO_LOSS. The last row predicts. */
typedef struct {
    int rows;
    const int32_t *tokens, *next;
} forest_path;

typedef struct forest_builder forest_builder;

/* Allocates all that the other calls need, for steps of up to `path_limit` examples. */
status forest_builder_create(int pass_rows, size_t path_limit, bool share_prefixes,
                             forest_builder **out, error *err);
void forest_builder_free(forest_builder *self);

/* Starts a step. No path has more rows than a pass; their arrays must last through the step. */
void forest_begin(forest_builder *self, const forest_path *paths, size_t count);

/* After forest_begin: the smallest pass with which the step has at most 5% more rows than it has
 * with the builder's. 0 if even the smallest that works is that good. */
int forest_sharing_rows(const forest_builder *self);

/* Valid until the next call; nullptr after the last pass. */
const token_forest *forest_next_pass(forest_builder *self);

#endif
