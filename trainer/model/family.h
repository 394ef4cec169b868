/* The model families, as data: what each one's config leaves unsaid, and its tensors' names. */
#ifndef VULKORA_MODEL_FAMILY_H
#define VULKORA_MODEL_FAMILY_H

#include <stddef.h>

typedef enum {
    PROJECTION_Q,
    PROJECTION_K,
    PROJECTION_V,
    PROJECTION_O,
    PROJECTION_GATE,
    PROJECTION_UP,
    PROJECTION_DOWN,
    PROJECTION_COUNT
} projection;

/* Projections with one input are joined into one matmul. In running order. */
typedef enum {
    MATMUL_QKV,
    MATMUL_O,
    MATMUL_GATE_UP,
    MATMUL_DOWN,
    MATMUL_COUNT
} matmul_kind;

/* The projections [first, end) of each matmul. */
typedef struct {
    projection first, end;
} projection_range;

extern const projection_range matmul_projections[MATMUL_COUNT];

/* Numbered on from the projections, so that one table names both. */
typedef enum {
    MODULE_ATTENTION_NORM = PROJECTION_COUNT,
    MODULE_MLP_NORM,
    MODULE_Q_NORM,
    MODULE_K_NORM,
    MODULE_EMBEDDING,
    MODULE_FINAL_NORM,
    MODULE_HEAD,
    MODULE_COUNT
} other_module;

/* Module paths. Those of a layer follow "LAYERS.N.". */
typedef struct {
    const char *layers;
    const char *modules[MODULE_COUNT];
} module_names;

/* How llama.cpp knows a family. */
typedef struct {
    const char *architecture;
    const module_names *names;
    bool interleaves_heads; /* see tensor_row_at_gguf_row */
    bool takes_rope_divisors;
    bool takes_output_bias; /* on attention's output projection */
} gguf_family;

typedef struct {
    const char *model_type, *class_name;
    const module_names *names;
    gguf_family gguf;
    bool qk_norm;
    bool always_biased[MATMUL_COUNT];
    const char *bias_keys[MATMUL_COUNT]; /* the config key that gives a matmul a bias */
    const char *sliding_key;             /* the config key that turns sliding windows on */
    /* transformers' defaults. 0: hidden_size / heads, and as many as the query heads. */
    int head_size, kv_heads, context_limit;
} family;

extern const family families[];
extern const size_t family_count;

#endif
