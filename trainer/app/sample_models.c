#include "app/sample_models.h"

static const struct {
    const char *name, *family;
    int hidden, mlp, heads, kv_heads, head_size, vocabulary;
} samples[] = {
    [SAMPLE_TINY] = {"a tiny Qwen3", "qwen3", 32, 48, 4, 2, 8, 50},
    [SAMPLE_SMALL] = {"a small Qwen3", "qwen3", 192, 320, 4, 2, 64, 1003},
    [SAMPLE_SMOLLM2_135M] = {"SmolLM2-135M", "llama", 576, 1536, 9, 3, 64, 49152},
    [SAMPLE_QWEN3_0_6B] = {"Qwen3-0.6B", "qwen3", 1024, 3072, 16, 8, 128, 151936},
    [SAMPLE_QWEN3_1_7B] = {"Qwen3-1.7B", "qwen3", 2048, 6144, 16, 8, 128, 151936},
    [SAMPLE_QWEN3_8B] = {"Qwen3-8B", "qwen3", 4096, 12288, 32, 8, 128, 151936},
};

const char *sample_model_name(sample_model which)
{
    return samples[which].name;
}

status sample_model_shape(sample_model which, int layers, architecture *out, error *err)
{
    json_t *config = json_pack("{ss si si si si si si si ss}", "model_type", samples[which].family,
                               "num_hidden_layers", layers, "hidden_size", samples[which].hidden,
                               "intermediate_size", samples[which].mlp, "num_attention_heads",
                               samples[which].heads, "num_key_value_heads", samples[which].kv_heads,
                               "head_dim", samples[which].head_size, "vocab_size",
                               samples[which].vocabulary, "dtype", "bfloat16");
    if (!config)
        return error_memory(err, "describing a model");
    const status st = architecture_from_json(config, out, err);
    json_decref(config);
    return st;
}
