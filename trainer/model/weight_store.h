/* A model's frozen weights as training sees them: from its files or, for plans and benchmarks,
 * random. */
#ifndef VULKORA_MODEL_WEIGHT_STORE_H
#define VULKORA_MODEL_WEIGHT_STORE_H

#include "model/weight_files.h"
#include "ops/backend.h"

typedef struct weight_store weight_store;

/* What becomes of the layers' projections. A model that comes quantized always stays as stored. */
typedef enum {
    BASE_AS_STORED,
    BASE_NF4,
    BASE_8_BIT, /* Q8_0 */
} base_rounding;

typedef struct {
    const model_source *source; /* nullptr for random weights */
    base_rounding rounding;
    int threads;
} store_options;

/* Checks the name, type and shape of every tensor, and reads none. What the arguments point to
 * outlives the store. */
status weight_store_open(const architecture *shape, const store_options *options,
                         weight_store **out, error *err);
void weight_store_close(weight_store *self);

const architecture *store_architecture(const weight_store *self);

/* A hash of samples of every tensor, to recognize other weights under the same name. */
uint64_t store_fingerprint(const weight_store *self);

/* Whether the model came quantized, as a GGUF or from bitsandbytes, and so is never rounded. */
bool store_is_ready_made(const weight_store *self);

/* One tensor, with Hugging Face's order of rows; a vector is one column. Release `out` whatever the
 * status. */
status store_read_tensor(const weight_store *self, tensor_id id, held_matrix *out, error *err);

/* In place of a layer's index; `kind` is then unused. Decoding reads all of the head for each
 * token, so where the layers are rounded, the head for serving is rounded too, to Q8_0. */
constexpr int HEAD_LAYER = -1;
constexpr int SERVING_HEAD_LAYER = -2;

weight_shape store_matmul_shape(const weight_store *self, int layer, matmul_kind kind);

/* Joins and pads one matmul's matrix, and gives it to the back end as `weight`. */
status store_load_matmul(const weight_store *self, int layer, matmul_kind kind, backend *device,
                         int weight, error *err);

/* A norm's gain, or a projection's bias. */
status store_read_vector(const weight_store *self, tensor_id id, float *out, error *err);

/* A token's row of the embedding. Any thread may call this. */
void store_embed(const weight_store *self, int32_t token, float *out);

/* Whether the head holds the embedding's values. */
bool store_head_is_tied(const weight_store *self);

/* Whether pre-training left the token's embedding or head row near zero, or the same as another
 * token's. LoRA on the layers cannot teach such a token. */
bool store_token_is_untrained(const weight_store *self, int32_t token);

#endif
