/* A model's tensors: which it has, their sizes, and their names in each kind of file. */
#ifndef VULKORA_MODEL_TENSORS_H
#define VULKORA_MODEL_TENSORS_H

#include "model/architecture.h"

constexpr int NO_LAYER = -1;

typedef struct {
    int layer;  /* NO_LAYER for the embedding, the final norm and the head */
    int module; /* a projection or an other_module */
    bool is_bias;
} tensor_id;

constexpr int MODEL_TENSOR_LIMIT = LAYER_LIMIT * ((int)MODULE_COUNT + PROJECTION_COUNT);

/* Every tensor that the architecture calls for, in running order, the head last. */
int tensors_list(const architecture *shape, tensor_id out[MODEL_TENSOR_LIMIT]);

/* `in` is 0 for a vector. */
matrix_size tensor_size(const architecture *shape, tensor_id id);

/* "model.layers.3.self_attn.q_proj.weight", and "blk.3.attn_q.weight". */
module_path tensor_name(const architecture *shape, tensor_id id);
module_path tensor_gguf_name(const architecture *shape, tensor_id id);

/* The row of a Hugging Face tensor that a GGUF keeps at `row`. In some families llama.cpp rotates
 * neighbouring pairs of Q and K, so the two halves of each head are interleaved. */
int tensor_row_at_gguf_row(const architecture *shape, tensor_id id, int row);
bool tensor_is_interleaved(const architecture *shape, tensor_id id);

#endif
