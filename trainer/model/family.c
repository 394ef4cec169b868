#include "model/family.h"

#include "base/numbers.h"

const projection_range matmul_projections[MATMUL_COUNT] = {
    [MATMUL_QKV] = {PROJECTION_Q, PROJECTION_O},
    [MATMUL_O] = {PROJECTION_O, PROJECTION_GATE},
    [MATMUL_GATE_UP] = {PROJECTION_GATE, PROJECTION_DOWN},
    [MATMUL_DOWN] = {PROJECTION_DOWN, PROJECTION_COUNT},
};

static const module_names llama_names = {
    .embedding = "model.embed_tokens",
    .layers = "model.layers",
    .final_norm = "model.norm",
    .head = "lm_head",
    .attention_norm = "input_layernorm",
    .mlp_norm = "post_attention_layernorm",
    .q_norm = "self_attn.q_norm",
    .k_norm = "self_attn.k_norm",
    .projections = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj",
                    "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"},
};

const family families[] = {
    {
        .model_type = "llama",
        .names = &llama_names,
        .bias_keys = {"attention_bias", "attention_bias", "mlp_bias", "mlp_bias"},
        .context_limit = 2048,
    },
    {
        .model_type = "qwen2",
        .names = &llama_names,
        .always_biased = {[MATMUL_QKV] = true},
        .sliding_key = "use_sliding_window",
        .kv_heads = 32,
        .context_limit = 32768,
    },
    {
        .model_type = "qwen3",
        .names = &llama_names,
        .qk_norm = true,
        .bias_keys = {"attention_bias", "attention_bias"},
        .sliding_key = "use_sliding_window",
        .head_size = 128,
        .kv_heads = 32,
        .context_limit = 32768,
    },
};

const size_t family_count = COUNT_OF(families);
