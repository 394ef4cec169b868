/* A model's frozen weights: mapped from its files or, for plans and benchmarks, random. */
#ifndef VULKORA_MODEL_WEIGHT_STORE_H
#define VULKORA_MODEL_WEIGHT_STORE_H

#include "model/architecture.h"
#include "ops/backend.h"

typedef struct weight_store weight_store;

typedef struct {
    const char *folder; /* nullptr for random weights */
    bool quantize;      /* the layers' projections to NF4; the head stays as stored */
    int threads;
} store_options;

/* Checks the name, type and shape of every tensor, and reads none. `shape` outlives the store. */
status weight_store_open(const architecture *shape, const store_options *options,
                         weight_store **out, error *err);
void weight_store_close(weight_store *self);

const architecture *store_architecture(const weight_store *self);

/* A hash of samples of every tensor, to recognize other weights under the same name. */
uint64_t store_fingerprint(const weight_store *self);

/* In place of a layer's index, for the head; `kind` is then unused. */
constexpr int HEAD_LAYER = -1;

weight_shape store_matmul_shape(const weight_store *self, int layer, matmul_kind kind);

/* Joins, pads and quantizes one matmul's matrix, and gives it to the back end as `weight`. */
status store_load_matmul(const weight_store *self, int layer, matmul_kind kind, backend *device,
                         int weight, error *err);

/* A norm's gain, or a projection's bias: `suffix` is "weight" or "bias". */
status store_read_vector(const weight_store *self, int layer, const char *module,
                         const char *suffix, int count, float *out, error *err);

/* A token's row of the embedding. Any thread may call this. */
void store_embed(const weight_store *self, int32_t token, float *out);

/* Whether pre-training left the token's embedding or head row near zero, or the same as another
 * token's. LoRA on the layers cannot teach such a token. */
bool store_token_is_untrained(const weight_store *self, int32_t token);

#endif
