#include "formats/peft_config.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/numbers.h"

#include <math.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* What PEFT assumes for an omitted rank or alpha. */
static const double DEFAULT_RANK_AND_ALPHA = 8;

/* Settings that are read below, or that leave a loaded adapter's mathematics alone. The tensors
 * themselves say which modules are adapted. Every other setting must be off. */
static const char *const PLAIN_SETTINGS[] = {
    "peft_type",
    "r",
    "lora_alpha",
    "lora_dropout",
    "use_rslora",
    "rank_pattern",
    "alpha_pattern",
    "base_model_name_or_path",
    "revision",
    "init_lora_weights",
    "target_modules",
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
    "task_type",
    "inference_mode",
    "peft_version",
    "auto_mapping",
    "megatron_core",
    "qalora_group_size",
    "runtime_config",
    "eva_config",
    "ensure_weight_tying",
    "fan_in_fan_out",
};

/* Initialisations that leave the base weights alone, unlike PiSSA, OLoRA or LoftQ. */
static const char *const PLAIN_INITIALISATIONS[] = {"gaussian", "eva", "orthogonal"};

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static bool is_off(const json_t *value)
{
    if (json_is_string(value))
        return strcmp(json_string_value(value), "none") == 0;
    return !json_is_true(value) && !json_is_number(value) && json_array_size(value) == 0 &&
           json_object_size(value) == 0;
}

static status check_plain_lora(json_t *config, error *err)
{
    const char *type = json_string_value(json_object_get(config, "peft_type"));
    if (!type || strcmp(type, "LORA") != 0)
        return error_set(err, ERR_UNSUPPORTED, "peft_type is %.40s, and only LORA is supported",
                         type ? type : "missing");
    const char *start = json_string_value(json_object_get(config, "init_lora_weights"));
    if (start && !is_among(start, PLAIN_INITIALISATIONS, COUNT_OF(PLAIN_INITIALISATIONS)))
        return error_set(err, ERR_UNSUPPORTED,
                         "init_lora_weights: %.40s is not supported; have PEFT save the adapter "
                         "as plain LoRA on the unchanged base model",
                         start);
    const char *key;
    json_t *value;
    json_object_foreach (config, key, value)
        if (!is_off(value) && !is_among(key, PLAIN_SETTINGS, COUNT_OF(PLAIN_SETTINGS)))
            return error_set(err, ERR_UNSUPPORTED,
                             "%.80s is not supported; use an adapter that is plain LoRA on linear "
                             "layers",
                             key);
    return OK;
}

/* Leaves `out` alone when the key is absent. */
static status read_number(const json_t *object, const char *key, double *out, error *err)
{
    const json_t *value = json_member(object, key);
    if (value && !json_is_number(value))
        return error_set(err, ERR_INPUT, "%.200s must be a number", key);
    if (value)
        *out = json_number_value(value);
    return OK;
}

static status read_text(const json_t *object, const char *key, arena *pool, const char **out,
                        error *err)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (!text || !*text)
        return OK;
    *out = arena_format(pool, "%s", text);
    return *out ? OK : error_memory(err, "reading an adapter");
}

status peft_config_read(json_t *config, peft_adapter *adapter, error *err)
{
    TRY(check_plain_lora(config, err));
    double rank = DEFAULT_RANK_AND_ALPHA;
    adapter->alpha = DEFAULT_RANK_AND_ALPHA;
    TRY(read_number(config, "r", &rank, err));
    TRY(read_number(config, "lora_alpha", &adapter->alpha, err));
    TRY(read_number(config, "lora_dropout", &adapter->dropout, err));
    if (rank < 1 || rank > INT32_MAX || rank != floor(rank))
        return error_set(err, ERR_INPUT, "r must be a positive whole number");
    if (adapter->dropout < 0 || adapter->dropout >= 1)
        return error_set(err, ERR_INPUT, "lora_dropout must be at least 0 and below 1");
    adapter->rank = (size_t)rank;

    const json_t *rslora = json_member(config, "use_rslora");
    if (rslora && !json_is_boolean(rslora))
        return error_set(err, ERR_INPUT, "use_rslora must be true or false");
    adapter->use_rslora = json_is_true(rslora);
    TRY(read_text(config, "base_model_name_or_path", &adapter->pool, &adapter->base_model, err));
    return read_text(config, "revision", &adapter->pool, &adapter->revision, err);
}

/* As in PEFT, a pattern is a regular expression for the last dotted parts of a module's path. */
static status match_pattern(const char *pattern, const char *path, bool *matches, error *err)
{
    buffer source = {};
    buffer_format(&source, "^(.*\\.)?(%s)$", pattern);
    int code;
    size_t offset;
    pcre2_code *regex =
        pcre2_compile((PCRE2_SPTR)buffer_text(&source), source.size, 0, &code, &offset, nullptr);
    pcre2_match_data *match = pcre2_match_data_create(1, nullptr);
    const int result =
        regex && match && !source.failed
            ? pcre2_match(regex, (PCRE2_SPTR)path, strlen(path), 0, 0, match, nullptr)
            : PCRE2_ERROR_NULL;
    pcre2_match_data_free(match);
    pcre2_code_free(regex);
    buffer_free(&source);
    *matches = result >= 0;
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        return error_set(err, ERR_INPUT, "%.200s is not a usable regular expression", pattern);
    return OK;
}

/* Replaces `value` by that of the first pattern that matches. */
static status apply_patterns(json_t *config, const char *key, const char *path, double *value,
                             error *err)
{
    json_t *patterns = json_member(config, key);
    if (patterns && !json_is_object(patterns))
        return error_set(err, ERR_INPUT, "%s must map module names to numbers", key);
    const char *pattern;
    json_t *entry;
    json_object_foreach (patterns, pattern, entry) {
        bool matches;
        TRY(match_pattern(pattern, path, &matches, err));
        if (matches)
            return read_number(patterns, pattern, value, err);
    }
    return OK;
}

status peft_config_resolve(json_t *config, const peft_adapter *adapter, peft_module *module,
                           error *err)
{
    double rank = (double)adapter->rank, alpha = adapter->alpha;
    TRY(apply_patterns(config, "rank_pattern", module->path, &rank, err));
    TRY(apply_patterns(config, "alpha_pattern", module->path, &alpha, err));
    if (rank != (double)module->rank)
        return error_set(err, ERR_INPUT,
                         "the weights of %s have rank %zu, but r says %g; use the config that was "
                         "saved with them",
                         module->path, module->rank, rank);
    module->scale = peft_scale(alpha, module->rank, adapter->use_rslora);
    return OK;
}

json_t *peft_config_describe(const peft_adapter *adapter)
{
    json_t *targets = json_array();
    for (size_t i = 0; i < adapter->target_count; i++) {
        if (json_array_append_new(targets, json_string(adapter->targets[i])) != 0) {
            json_decref(targets);
            return nullptr;
        }
    }
    /* Some readers, such as Ollama, take only an integer alpha. */
    const bool whole = adapter->alpha == floor(adapter->alpha) && fabs(adapter->alpha) < INT32_MAX;
    json_t *alpha = whole ? json_integer((json_int_t)adapter->alpha) : json_real(adapter->alpha);
    return json_pack("{s:s, s:s, s:s?, s:s?, s:o, s:I, s:o, s:f, s:s, s:b, s:b}", "peft_type",
                     "LORA", "task_type", "CAUSAL_LM", "base_model_name_or_path",
                     adapter->base_model, "revision", adapter->revision, "target_modules", targets,
                     "r", (json_int_t)adapter->rank, "lora_alpha", alpha, "lora_dropout",
                     adapter->dropout, "bias", "none", "use_rslora", adapter->use_rslora,
                     "inference_mode", true);
}
