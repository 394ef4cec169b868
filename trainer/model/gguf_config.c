#include "model/gguf_config.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/numbers.h"
#include "formats/weights.h"
#include "model/tensors.h"

#include <math.h>

/* A GGUF's keys follow "ARCHITECTURE.". */
static const struct {
    const char *gguf, *config;
    bool required;
} plain_keys[] = {
    {"embedding_length", "hidden_size", true},
    {"block_count", "num_hidden_layers", true},
    {"feed_forward_length", "intermediate_size", true},
    {"context_length", "max_position_embeddings", true},
    {"attention.head_count", "num_attention_heads", true},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps", true},
    {"attention.head_count_kv", "num_key_value_heads", false},
    {"attention.key_length", "head_dim", false},
    {"rope.freq_base", "rope_theta", false},
};

typedef struct {
    const gguf *file;
    const family *row;
    json_t *config;
    bool failed; /* memory ran out */
} reading;

static module_path own_key(const family *row, const char *key)
{
    module_path name;
    snprintf(name.text, sizeof name.text, "%s.%s", row->gguf.architecture, key);
    return name;
}

static json_t *value_of(const reading *self, const char *key)
{
    return json_object_get(gguf_metadata(self->file), own_key(self->row, key).text);
}

static void set(reading *self, const char *key, json_t *value)
{
    self->failed |= json_object_set_new(self->config, key, value) != 0;
}

static const char *text_at(const json_t *metadata, const char *key)
{
    const char *text = json_string_value(json_member(metadata, key));
    return text ? text : "";
}

static status find_family(reading *self, error *err)
{
    const json_t *metadata = gguf_metadata(self->file);
    const char *name = text_at(metadata, "general.architecture");
    if (strcmp(text_at(metadata, "general.type"), "adapter") == 0)
        return error_set(err, ERR_INPUT,
                         "this is an adapter; give it as --adapter or lora_model_dir beside its "
                         "base, or export it with --model BASE");
    buffer known = {};
    for (size_t i = 0; i < family_count; i++) {
        if (strcmp(families[i].gguf.architecture, name) == 0)
            self->row = &families[i];
        buffer_format(&known, "%s%s", i ? ", " : "", families[i].gguf.architecture);
    }
    if (!self->row)
        error_write(err, "the architecture \"%.80s\" is not supported; choose a model of these: %s",
                    name, buffer_text(&known));
    buffer_free(&known);
    return self->row ? OK : ERR_UNSUPPORTED;
}

static status read_plain_keys(reading *self, error *err)
{
    for (size_t i = 0; i < COUNT_OF(plain_keys); i++) {
        json_t *value = value_of(self, plain_keys[i].gguf);
        if ((value || plain_keys[i].required) && !(json_number_value(value) > 0))
            return error_set(err, ERR_INPUT, "%s must be a number above 0; convert the model again",
                             own_key(self->row, plain_keys[i].gguf).text);
        if (value)
            set(self, plain_keys[i].config, json_incref(value));
    }
    /* llama.cpp's defaults are not those of every family in transformers. */
    json_t *heads = value_of(self, "attention.head_count");
    const double hidden = json_number_value(value_of(self, "embedding_length"));
    if (!value_of(self, "attention.head_count_kv"))
        set(self, "num_key_value_heads", json_incref(heads));
    if (!value_of(self, "attention.key_length"))
        set(self, "head_dim", json_integer((int)MIN(hidden / json_number_value(heads), 1e9)));
    return OK;
}

static status refuse_other_mathematics(const reading *self, error *err)
{
    const double head_size = json_number_value(json_member(self->config, "head_dim"));
    const struct {
        const char *key;
        double only;
    } fixed[] = {{"expert_count", 0},
                 {"attention.value_length", head_size},
                 {"rope.dimension_count", head_size},
                 {"rope.scaling.attn_factor", 1},
                 {"attention.scale", 0}};
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        const json_t *value = value_of(self, fixed[i].key);
        if (value && json_number_value(value) != fixed[i].only)
            return error_set(err, ERR_UNSUPPORTED, "a model with %s %g is not supported",
                             own_key(self->row, fixed[i].key).text, json_number_value(value));
    }
    if (json_is_false(value_of(self, "attention.causal")))
        return error_set(err, ERR_UNSUPPORTED,
                         "this is an encoder; choose a causal language model");
    return OK;
}

/* What only the tensors tell. */
static status read_from_tensors(reading *self, error *err)
{
    const architecture named = {.family = self->row};
    const module_path name =
        tensor_gguf_name(&named, (tensor_id){NO_LAYER, MODULE_EMBEDDING, false});
    const module_path head = tensor_gguf_name(&named, (tensor_id){NO_LAYER, MODULE_HEAD, false});
    const gguf_tensor *embedding = gguf_find(self->file, name.text);
    if (!embedding)
        return error_set(err, ERR_INPUT, "the tensor %s is missing; use a whole model", name.text);
    set(self, "vocab_size", json_integer((json_int_t)embedding->rows));
    set(self, "tie_word_embeddings", json_boolean(!gguf_find(self->file, head.text)));
    set(self, "dtype",
        json_string(embedding->format == WEIGHT_F32    ? "float32"
                    : embedding->format == WEIGHT_BF16 ? "bfloat16"
                                                       : "float16"));
    for (int kind = 0; kind < MATMUL_COUNT; kind++) {
        const tensor_id bias = {0, matmul_projections[kind].first, true};
        if (self->row->bias_keys[kind] &&
            gguf_find(self->file, tensor_gguf_name(&named, bias).text))
            set(self, self->row->bias_keys[kind], json_true());
    }
    return OK;
}

static void read_special_ids(reading *self)
{
    const json_t *metadata = gguf_metadata(self->file);
    static const char *const keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};
    stop_tokens stops = {};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        stop_tokens_add_json(&stops, json_member(metadata, keys[i]));
    stop_tokens_add_json(&stops, json_member(metadata, "tokenizer.ggml.eos_token_ids"));
    if (stops.count > 0)
        set(self, "eos_token_id", stop_tokens_to_json(&stops));
    json_t *first = json_member(metadata, "tokenizer.ggml.bos_token_id");
    set(self, "bos_token_id", first ? json_incref(first) : json_null());
}

static bool is_close(float a, float b)
{
    return fabsf(a - b) <= 1e-5f * fabsf(b);
}

static bool same_frequencies(const rotary_spec *a, const rotary_spec *b)
{
    for (int i = 0; i < a->size / 2; i++)
        if (!is_close(a->frequencies[i], b->frequencies[i]))
            return false;
    return true;
}

/* The file has only the result of Llama 3's scaling. Where the published settings give it, they
 * are named. Any other divisors are LongRoPE's, with one list for every length. */
static status describe_divisors(reading *self, const gguf_tensor *tensor, double factor, error *err)
{
    const int pairs = (int)MIN(json_number_value(json_member(self->config, "head_dim")) / 2, 1e6);
    float divisors[HEAD_SIZE_LIMIT / 2];
    if (pairs < 1 || pairs > HEAD_SIZE_LIMIT / 2 || tensor->rows != 1 ||
        tensor->cols != (size_t)pairs)
        return error_set(err, ERR_INPUT, "%s must have %d values; convert the model again",
                         tensor->name, pairs);
    floats_decode(tensor->format, tensor->data, (size_t)pairs, divisors);
    json_t *list = json_array();
    for (int i = 0; i < pairs; i++)
        json_array_append_new(list, json_from_number(divisors[i] * factor));
    json_t *general =
        json_pack("{ss sO so sf sf sO}", "rope_type", "longrope", "short_factor", list,
                  "long_factor", list, "factor", 1.0, "attention_factor", 1.0,
                  "original_max_position_embeddings", value_of(self, "context_length"));
    rotary_spec exact, named;
    set(self, "rope_scaling", json_incref(general));
    const status st = rotary_read(self->config, 2 * pairs, &exact, err);
    set(self, "rope_scaling",
        json_pack("{ss sf sf sf si}", "rope_type", "llama3", "factor", (double)divisors[pairs - 1],
                  "low_freq_factor", 1.0, "high_freq_factor", 4.0,
                  "original_max_position_embeddings", 8192));
    if (st == OK && (rotary_read(self->config, 2 * pairs, &named, &(error){}) != OK ||
                     !same_frequencies(&named, &exact)))
        set(self, "rope_scaling", json_incref(general));
    json_decref(general);
    return st == OK ? OK : error_context(err, st, "%s", tensor->name);
}

static status read_rope_scaling(reading *self, error *err)
{
    const char *type = json_string_value(value_of(self, "rope.scaling.type"));
    const json_t *given = value_of(self, "rope.scaling.factor");
    double factor = json_number_value(given ? given : value_of(self, "rope.scale_linear"));
    factor = factor == 0 || (type && strcmp(type, "none") == 0) ? 1 : factor;
    if (type && strcmp(type, "none") != 0 && strcmp(type, "linear") != 0)
        return error_set(err, ERR_UNSUPPORTED, "%s \"%.40s\" is not supported; linear is",
                         own_key(self->row, "rope.scaling.type").text, type);
    const gguf_tensor *divisors = gguf_find(self->file, GGUF_ROPE_DIVISORS);
    if (divisors)
        return describe_divisors(self, divisors, factor, err);
    if (factor != 1)
        set(self, "rope_scaling", json_pack("{ss sf}", "rope_type", "linear", "factor", factor));
    return OK;
}

status gguf_config_read(const gguf *file, json_t *config, architecture *shape, error *err)
{
    reading self = {.file = file, .config = config};
    TRY(find_family(&self, err));
    set(&self, "architectures", json_pack("[s]", self.row->class_name));
    set(&self, "model_type", json_string(self.row->model_type));
    set(&self, "hidden_act", json_string("silu"));
    TRY(read_plain_keys(&self, err));
    TRY(refuse_other_mathematics(&self, err));
    TRY(read_from_tensors(&self, err));
    TRY(read_rope_scaling(&self, err));
    read_special_ids(&self);
    if (self.failed)
        return error_memory(err, "reading the model's settings");
    return architecture_from_json(config, shape, err);
}

status gguf_config_write(const architecture *shape, json_t *metadata, rope_divisors *divisors,
                         error *err)
{
    const rotary_spec *rotary = &shape->rotary;
    const layer_spec *layer = &shape->layers[0];
    bool uniform = true;
    for (int i = 0; i < rotary->size / 2; i++) {
        divisors->values[i] = rotary_plain_frequency(rotary, i) / rotary->frequencies[i];
        uniform &= is_close(divisors->values[i], divisors->values[0]);
    }
    divisors->count = uniform ? 0 : rotary->size / 2;
    const gguf_family *known = &shape->family->gguf;
    const char *lacking = !uniform && !known->takes_rope_divisors ? "this rope_scaling"
                          : layer->biased[MATMUL_O] && !known->takes_output_bias ? "attention_bias"
                                                                                 : nullptr;
    if (lacking)
        return error_set(err, ERR_UNSUPPORTED,
                         "llama.cpp has no %s model with %s; use --format merged",
                         shape->family->model_type, lacking);
    json_t *own = json_pack(
        "{si si si si si si si si si si sf sf}", "vocab_size", shape->vocabulary, "context_length",
        shape->context_limit, "embedding_length", shape->hidden, "block_count", shape->layer_count,
        "feed_forward_length", layer->mlp_width, "attention.head_count", layer->heads.query_heads,
        "attention.head_count_kv", layer->heads.kv_heads, "attention.key_length", layer->heads.size,
        "attention.value_length", layer->heads.size, "rope.dimension_count", rotary->size,
        "attention.layer_norm_rms_epsilon", (double)shape->norm_epsilon, "rope.freq_base",
        (double)rotary->theta);
    int failures = json_object_set_new(metadata, "general.architecture",
                                       json_string(shape->family->gguf.architecture));
    if (uniform && divisors->values[0] != 1)
        failures |= json_object_update_new(own, json_pack("{ss sf}", "rope.scaling.type", "linear",
                                                          "rope.scaling.factor",
                                                          (double)divisors->values[0]));
    const char *key;
    json_t *value;
    json_object_foreach (own, key, value)
        failures |= json_object_set(metadata, own_key(shape->family, key).text, value);
    json_decref(own);
    return own && !failures ? OK : error_memory(err, "describing the model");
}
