/* Private to the model: turns a pass's tokens into the graph's inputs, without allocating. */
#ifndef VULKORA_MODEL_FEED_H
#define VULKORA_MODEL_FEED_H

#include "model/graph.h"
#include "ops/batch.h"

typedef struct {
    const graph *g;
    const weight_store *weights;
    backend *device;
    float *floats;           /* room for the largest float input */
    int32_t *integers;       /* likewise */
    int32_t *output_rows;    /* [pass rows] */
    uint64_t *prefix_hashes; /* [pass rows], by depth */
    uint32_t *row_keys;      /* [pass rows] */
    float *rotations;        /* [positions, head size], filled as positions are first met */
    int rotation_count;
    arena pool;
} feeder;

/* Free the feeder whatever the status. */
status feeder_open(const graph *g, const weight_store *weights, backend *device, feeder *out,
                   error *err);
void feeder_free(feeder *self);

/* Each target's weight is multiplied by `loss_scale`. Gives the number of rows with a target. */
status feed_forest(feeder *self, const token_forest *forest, double loss_scale,
                   uint64_t dropout_seed, int *outputs, error *err);

/* Tokens of the one cached sequence, from `position` on, of which the last `outputs` get logits. */
status feed_sequence(feeder *self, const int32_t *tokens, int count, int position, int outputs,
                     error *err);

#endif
