/* A model's shape and mathematics, from its config.json and its family's row. */
#ifndef VULKORA_MODEL_ARCHITECTURE_H
#define VULKORA_MODEL_ARCHITECTURE_H

#include "model/family.h"
#include "model/rotary.h"
#include "ops/op.h"
#include "ops/weight.h"

/* What `export` adds to the config.json of a merged model. */
#define MERGED_MODEL_KEY "vulkora_merged"

constexpr int LAYER_LIMIT = 256;
constexpr int STOP_TOKEN_LIMIT = 32;

typedef struct {
    head_layout heads;
    int mlp_width;
    bool qk_norm;
    bool biased[MATMUL_COUNT];
} layer_spec;

typedef struct {
    int32_t ids[STOP_TOKEN_LIMIT];
    int count;
} stop_tokens;

typedef struct {
    const family *family;
    int hidden, vocabulary, context_limit;
    float norm_epsilon;
    bool tied_head;
    bool is_merged;    /* the weights hold an adapter, which rounding them could erase */
    bool saved_as_nf4; /* by bitsandbytes */
    weight_format declared_format; /* for planning and random weights; real ones say their own */
    rotary_spec rotary;
    stop_tokens stops;
    int layer_count;
    layer_spec layers[LAYER_LIMIT];
} architecture;

/* `path` is a config.json, or a model's folder, whose generation_config.json adds stop tokens.
 * A setting that would change the mathematics, and is not implemented, is an error. */
status architecture_read(const char *path, architecture *out, error *err);
status architecture_from_json(const json_t *config, architecture *out, error *err);

/* Ignores repeats and negative ids. */
void stop_tokens_add(stop_tokens *self, int32_t id);
/* `ids` is an integer, a list of them, or nullptr. */
void stop_tokens_add_json(stop_tokens *self, const json_t *ids);
json_t *stop_tokens_to_json(const stop_tokens *self);
bool stop_tokens_have(const stop_tokens *self, int32_t id);

typedef struct {
    int out, in;
} matrix_size;

/* A projection as its file has it. */
matrix_size projection_size(const architecture *self, int layer, projection which);

/* A matmul as ops see it: its projections stacked, each padded to WIDTH_UNIT. */
matrix_size matmul_size(const architecture *self, int layer, matmul_kind kind);

typedef struct {
    char text[160];
} module_path;

/* "model.layers.3.self_attn.q_proj". */
module_path projection_path(const architecture *self, int layer, projection which);

#endif
