#include "model/family.h"

#include "base/numbers.h"

const projection_range matmul_projections[MATMUL_COUNT] = {
    [MATMUL_QKV] = {PROJECTION_Q, PROJECTION_O},
    [MATMUL_O] = {PROJECTION_O, PROJECTION_GATE},
    [MATMUL_GATE_UP] = {PROJECTION_GATE, PROJECTION_DOWN},
    [MATMUL_DOWN] = {PROJECTION_DOWN, PROJECTION_COUNT},
};

static const module_names llama_names = {
    "model.layers",
    {
        [PROJECTION_Q] = "self_attn.q_proj",
        [PROJECTION_K] = "self_attn.k_proj",
        [PROJECTION_V] = "self_attn.v_proj",
        [PROJECTION_O] = "self_attn.o_proj",
        [PROJECTION_GATE] = "mlp.gate_proj",
        [PROJECTION_UP] = "mlp.up_proj",
        [PROJECTION_DOWN] = "mlp.down_proj",
        [MODULE_ATTENTION_NORM] = "input_layernorm",
        [MODULE_MLP_NORM] = "post_attention_layernorm",
        [MODULE_Q_NORM] = "self_attn.q_norm",
        [MODULE_K_NORM] = "self_attn.k_norm",
        [MODULE_EMBEDDING] = "model.embed_tokens",
        [MODULE_FINAL_NORM] = "model.norm",
        [MODULE_HEAD] = "lm_head",
    },
};

static const module_names gguf_names = {
    "blk",
    {
        [PROJECTION_Q] = "attn_q",
        [PROJECTION_K] = "attn_k",
        [PROJECTION_V] = "attn_v",
        [PROJECTION_O] = "attn_output",
        [PROJECTION_GATE] = "ffn_gate",
        [PROJECTION_UP] = "ffn_up",
        [PROJECTION_DOWN] = "ffn_down",
        [MODULE_ATTENTION_NORM] = "attn_norm",
        [MODULE_MLP_NORM] = "ffn_norm",
        [MODULE_Q_NORM] = "attn_q_norm",
        [MODULE_K_NORM] = "attn_k_norm",
        [MODULE_EMBEDDING] = "token_embd",
        [MODULE_FINAL_NORM] = "output_norm",
        [MODULE_HEAD] = "output",
    },
};

const family families[] = {
    {
        .model_type = "llama",
        .class_name = "LlamaForCausalLM",
        .names = &llama_names,
        .gguf = {"llama", .names = &gguf_names, .interleaves_heads = true,
                 .takes_rope_divisors = true, .takes_output_bias = true},
        .bias_keys = {"attention_bias", "attention_bias", "mlp_bias", "mlp_bias"},
        .context_limit = 2048,
    },
    {
        .model_type = "qwen2",
        .class_name = "Qwen2ForCausalLM",
        .names = &llama_names,
        .gguf = {"qwen2", .names = &gguf_names},
        .always_biased = {[MATMUL_QKV] = true},
        .sliding_key = "use_sliding_window",
        .kv_heads = 32,
        .context_limit = 32768,
    },
    {
        .model_type = "qwen3",
        .class_name = "Qwen3ForCausalLM",
        .names = &llama_names,
        .gguf = {"qwen3", .names = &gguf_names},
        .qk_norm = true,
        .bias_keys = {"attention_bias", "attention_bias"},
        .sliding_key = "use_sliding_window",
        .head_size = 128,
        .kv_heads = 32,
        .context_limit = 32768,
    },
};

const size_t family_count = COUNT_OF(families);
