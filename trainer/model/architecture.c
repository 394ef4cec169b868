#include "model/architecture.h"

#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"

constexpr int WIDTH_LIMIT = 1 << 18;
constexpr int VOCABULARY_LIMIT = 1 << 22;
constexpr int HEAD_COUNT_LIMIT = 1024;

/* With a `fallback` of 0 the key is required. */
static status read_count(const json_t *config, const char *key, int fallback, int limit, int *out,
                         error *err)
{
    const json_t *value = json_member(config, key);
    const double number = value ? json_number_value(value) : fallback;
    if (!(number >= 1 && number <= limit) || number != (int)number)
        return error_set(err, ERR_INPUT, "\"%s\" must be a whole number from 1 to %d", key, limit);
    *out = (int)number;
    return OK;
}

static bool is_on(const json_t *config, const char *key)
{
    const json_t *value = key ? json_member(config, key) : nullptr;
    return json_is_true(value) || json_number_value(value) != 0;
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static status find_family(const json_t *config, const family **out, error *err)
{
    const json_t *type = json_member(config, "model_type");
    if (!json_is_string(type))
        return error_set(err, ERR_INPUT, "there is no \"model_type\"; is this a model's config?");
    for (size_t i = 0; i < family_count; i++) {
        *out = &families[i];
        if (is_text(type, families[i].model_type))
            return OK;
    }
    buffer known = {};
    for (size_t i = 0; i < family_count; i++)
        buffer_format(&known, "%s%s", i ? ", " : "", families[i].model_type);
    error_write(err, "the model family \"%s\" is not supported; choose a model of these: %s",
                json_string_value(type), buffer_text(&known));
    buffer_free(&known);
    return ERR_UNSUPPORTED;
}

static bool has_sliding_layer(const json_t *config, const family *row, int layer_count)
{
    const json_t *types = json_member(config, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++)
        if (!is_text(json_array_get(types, i), "full_attention"))
            return true;
    const json_t *full_layers = json_member(config, "max_window_layers");
    return !types && is_on(config, row->sliding_key) &&
           !json_is_null(json_object_get(config, "sliding_window")) &&
           (full_layers ? json_number_value(full_layers) : 28) < layer_count;
}

static status refuse_other_mathematics(const json_t *config, const family *row, int layer_count,
                                       error *err)
{
    const json_t *activation = json_member(config, "hidden_act");
    if (activation && !is_text(activation, "silu") && !is_text(activation, "swish"))
        return error_set(err, ERR_UNSUPPORTED, "hidden_act \"%s\" is not supported; only silu is",
                         json_is_string(activation) ? json_string_value(activation) : "?");
    if (has_sliding_layer(config, row, layer_count))
        return error_set(
            err, ERR_UNSUPPORTED,
            "sliding-window layers (use_sliding_window, layer_types) are not supported");
    static const char *const switches[] = {"attention_dropout", "rope_interleaved", "use_mrope"};
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (is_on(config, switches[i]))
            return error_set(err, ERR_UNSUPPORTED, "a model with \"%s\" on is not supported",
                             switches[i]);
    const json_t *first_class = json_array_get(json_member(config, "architectures"), 0);
    if (json_is_string(first_class) && strstr(json_string_value(first_class), "Classification"))
        return error_set(err, ERR_UNSUPPORTED, "%s is a classifier; choose a causal language model",
                         json_string_value(first_class));
    return OK;
}

static status read_layer(const json_t *config, const family *row, int hidden, layer_spec *out,
                         error *err)
{
    head_layout *heads = &out->heads;
    TRY(read_count(config, "intermediate_size", 0, WIDTH_LIMIT, &out->mlp_width, err));
    TRY(read_count(config, "num_attention_heads", 0, HEAD_COUNT_LIMIT, &heads->query_heads, err));
    const bool kv_unsaid = !json_object_get(config, "num_key_value_heads");
    TRY(read_count(config, "num_key_value_heads",
                   kv_unsaid && row->kv_heads ? row->kv_heads : heads->query_heads,
                   HEAD_COUNT_LIMIT, &heads->kv_heads, err));
    TRY(read_count(config, "head_dim",
                   row->head_size ? row->head_size : hidden / heads->query_heads, HEAD_SIZE_LIMIT,
                   &heads->size, err));
    if (heads->query_heads % heads->kv_heads != 0)
        return error_set(err, ERR_INPUT,
                         "num_attention_heads (%d) must be a multiple of num_key_value_heads (%d)",
                         heads->query_heads, heads->kv_heads);
    if (hidden % WIDTH_UNIT != 0 || heads->size % WIDTH_UNIT != 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "hidden_size (%d) and head_dim (%d) must be multiples of %d", hidden,
                         heads->size, WIDTH_UNIT);
    out->qk_norm = row->qk_norm;
    for (int kind = 0; kind < MATMUL_COUNT; kind++)
        out->biased[kind] = row->always_biased[kind] || is_on(config, row->bias_keys[kind]);
    return OK;
}

static status read_quantization(const json_t *config, architecture *out, error *err)
{
    const json_t *settings = json_member(config, "quantization_config");
    out->saved_as_nf4 = (is_on(settings, "load_in_4bit") || is_on(settings, "_load_in_4bit")) &&
                        is_text(json_member(settings, "bnb_4bit_quant_type"), "nf4");
    if (settings && !out->saved_as_nf4)
        return error_set(err, ERR_UNSUPPORTED,
                         "this checkpoint's quantization_config is not bitsandbytes' NF4; use the "
                         "model's 16-bit release, or a GGUF");
    return OK;
}

status architecture_from_json(const json_t *config, architecture *out, error *err)
{
    const family *row = nullptr;
    TRY(find_family(config, &row, err));
    *out = (architecture){.family = row};
    TRY(read_count(config, "hidden_size", 0, WIDTH_LIMIT, &out->hidden, err));
    TRY(read_count(config, "vocab_size", 0, VOCABULARY_LIMIT, &out->vocabulary, err));
    TRY(read_count(config, "num_hidden_layers", 0, LAYER_LIMIT, &out->layer_count, err));
    TRY(read_count(config, "max_position_embeddings", row->context_limit, 1 << 24,
                   &out->context_limit, err));
    TRY(refuse_other_mathematics(config, row, out->layer_count, err));
    TRY(read_quantization(config, out, err));
    TRY(read_layer(config, row, out->hidden, &out->layers[0], err));
    for (int layer = 1; layer < out->layer_count; layer++)
        out->layers[layer] = out->layers[0];

    const json_t *epsilon = json_member(config, "rms_norm_eps");
    out->norm_epsilon = epsilon ? (float)json_number_value(epsilon) : 1e-6f;
    if (!(out->norm_epsilon > 0))
        return error_set(err, ERR_INPUT, "\"rms_norm_eps\" must be a number above 0");
    out->is_merged = is_on(config, MERGED_MODEL_KEY);
    out->tied_head = is_on(config, "tie_word_embeddings");
    const json_t *dtype =
        json_member(config, json_member(config, "dtype") ? "dtype" : "torch_dtype");
    out->declared_format = is_text(dtype, "float32")   ? WEIGHT_F32
                           : is_text(dtype, "float16") ? WEIGHT_F16
                                                       : WEIGHT_BF16;
    stop_tokens_add_json(&out->stops, json_member(config, "eos_token_id"));
    return rotary_read(config, out->layers[0].heads.size, &out->rotary, err);
}

status architecture_read(const char *path, architecture *out, error *err)
{
    const bool folder = path_is_folder(path);
    file_path file;
    json_t *config;
    TRY(path_format(&file, err, folder ? "%s/config.json" : "%s", path));
    TRY(json_read_object(file.text, &config, err));
    const status st = architecture_from_json(config, out, err);
    json_decref(config);
    if (st != OK)
        return error_context(err, st, "%s", file.text);

    TRY(path_format(&file, err, "%s/generation_config.json", path));
    if (path_is_file(file.text)) {
        TRY(json_read_object(file.text, &config, err));
        stop_tokens_add_json(&out->stops, json_member(config, "eos_token_id"));
        json_decref(config);
    }
    return OK;
}

bool stop_tokens_have(const stop_tokens *self, int32_t id)
{
    for (int i = 0; i < self->count; i++)
        if (self->ids[i] == id)
            return true;
    return false;
}

void stop_tokens_add(stop_tokens *self, int32_t id)
{
    if (id >= 0 && self->count < STOP_TOKEN_LIMIT && !stop_tokens_have(self, id))
        self->ids[self->count++] = id;
}

void stop_tokens_add_json(stop_tokens *self, const json_t *ids)
{
    if (json_is_integer(ids))
        stop_tokens_add(self, (int32_t)json_integer_value(ids));
    for (size_t i = 0; i < json_array_size(ids); i++)
        stop_tokens_add_json(self, json_array_get(ids, i));
}

json_t *stop_tokens_to_json(const stop_tokens *self)
{
    json_t *ids = json_array();
    for (int i = 0; i < self->count; i++)
        json_array_append_new(ids, json_integer(self->ids[i]));
    return ids;
}

matrix_size projection_size(const architecture *self, int layer, projection which)
{
    const layer_spec *spec = &self->layers[layer];
    const int queries = spec->heads.query_heads * spec->heads.size;
    const int keys = spec->heads.kv_heads * spec->heads.size;
    const matrix_size sizes[PROJECTION_COUNT] = {
        [PROJECTION_Q] = {queries, self->hidden},
        [PROJECTION_K] = {keys, self->hidden},
        [PROJECTION_V] = {keys, self->hidden},
        [PROJECTION_O] = {self->hidden, queries},
        [PROJECTION_GATE] = {spec->mlp_width, self->hidden},
        [PROJECTION_UP] = {spec->mlp_width, self->hidden},
        [PROJECTION_DOWN] = {self->hidden, spec->mlp_width},
    };
    return sizes[which];
}

matrix_size matmul_size(const architecture *self, int layer, matmul_kind kind)
{
    matrix_size joined = {};
    for (projection p = matmul_projections[kind].first; p < matmul_projections[kind].end; p++) {
        const matrix_size part = projection_size(self, layer, p);
        joined.out += ROUND_UP(part.out, WIDTH_UNIT);
        joined.in = ROUND_UP(part.in, WIDTH_UNIT);
    }
    return joined;
}

module_path projection_path(const architecture *self, int layer, projection which)
{
    const module_names *names = self->family->names;
    module_path path;
    snprintf(path.text, sizeof path.text, "%s.%d.%s", names->layers, layer, names->modules[which]);
    return path;
}
