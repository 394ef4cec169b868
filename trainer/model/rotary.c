#include "model/rotary.h"

#include "base/json.h"

#include <math.h>
#include <string.h>

/* A setting stands among the RoPE parameters or, in older configs, at the top level. */
static status read_setting(const json_t *config, const json_t *parameters, const char *key,
                           double fallback, double *out, error *err)
{
    const json_t *value = json_member(parameters, key);
    value = value ? value : json_member(config, key);
    *out = value ? json_number_value(value) : fallback;
    if (!(*out > 0))
        return error_set(err, ERR_INPUT, "the RoPE setting \"%s\" must be a number above 0", key);
    return OK;
}

/* Slow pairs are slowed by `factor`, fast ones are kept, and those between are blended. */
static status apply_llama3(const json_t *config, const json_t *parameters, rotary_spec *self,
                           error *err)
{
    double factor, low, high, context;
    const double longest = json_number_value(json_member(config, "max_position_embeddings"));
    TRY(read_setting(config, parameters, "factor", 0, &factor, err));
    TRY(read_setting(config, parameters, "low_freq_factor", 0, &low, err));
    TRY(read_setting(config, parameters, "high_freq_factor", 0, &high, err));
    TRY(read_setting(config, parameters, "original_max_position_embeddings", longest, &context,
                     err));
    for (int i = 0; i < self->size / 2; i++) {
        const double frequency = self->frequencies[i], turns = context * frequency / (2 * M_PI);
        const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
        self->frequencies[i] = (float)(frequency * (kept + (1 - kept) / factor));
    }
    return OK;
}

static status apply_linear(const json_t *config, const json_t *parameters, rotary_spec *self,
                           error *err)
{
    double factor;
    TRY(read_setting(config, parameters, "factor", 0, &factor, err));
    for (int i = 0; i < self->size / 2; i++)
        self->frequencies[i] /= (float)factor;
    return OK;
}

/* LongRoPE with one list of factors for every length, which is how a GGUF's divisors are told. */
static bool is_fixed_longrope(const json_t *parameters)
{
    return json_equal(json_member(parameters, "short_factor"),
                      json_member(parameters, "long_factor")) &&
           json_number_value(json_member(parameters, "attention_factor")) == 1;
}

static status apply_divisors(const json_t *divisors, rotary_spec *self, error *err)
{
    for (int i = 0; i < self->size / 2; i++) {
        const double divisor = json_number_value(json_array_get(divisors, (size_t)i));
        if (!(divisor > 0))
            return error_set(err, ERR_INPUT, "RoPE needs %d factors above 0", self->size / 2);
        self->frequencies[i] /= (float)divisor;
    }
    return OK;
}

/* In f32, like transformers: long contexts feel the rounding of these. */
float rotary_plain_frequency(const rotary_spec *self, int pair)
{
    return 1.0f / powf(self->theta, (float)(2 * pair) / (float)self->size);
}

json_t *rotary_parameters(const json_t *config)
{
    /* Where a config has both, transformers takes rope_scaling. */
    json_t *parameters = json_member(config, "rope_scaling");
    parameters = parameters ? parameters : json_member(config, "rope_parameters");
    if (json_member(parameters, "full_attention"))
        parameters = json_member(parameters, "full_attention");
    return parameters;
}

const char *rotary_type(const json_t *parameters)
{
    const json_t *named = json_member(parameters, "rope_type");
    named = named ? named : json_member(parameters, "type");
    return !named ? "default" : json_is_string(named) ? json_string_value(named) : "?";
}

status rotary_read(const json_t *config, int head_size, rotary_spec *out, error *err)
{
    const json_t *parameters = rotary_parameters(config);
    if (parameters && !json_is_object(parameters))
        return error_set(err, ERR_INPUT, "rope_scaling and rope_parameters must be objects");

    double theta, share;
    TRY(read_setting(config, parameters, "rope_theta", 10000, &theta, err));
    TRY(read_setting(config, parameters, "partial_rotary_factor", 1, &share, err));
    if (share != 1)
        return error_set(err, ERR_UNSUPPORTED, "partial_rotary_factor %g is not supported", share);

    out->size = head_size;
    out->theta = (float)theta;
    for (int i = 0; i < head_size / 2; i++)
        out->frequencies[i] = rotary_plain_frequency(out, i);

    const char *type = rotary_type(parameters);
    if (strcmp(type, "llama3") == 0)
        return apply_llama3(config, parameters, out, err);
    if (strcmp(type, "linear") == 0)
        return apply_linear(config, parameters, out, err);
    if (strcmp(type, "longrope") == 0 && is_fixed_longrope(parameters))
        return apply_divisors(json_member(parameters, "short_factor"), out, err);
    if (strcmp(type, "default") != 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "the RoPE type \"%s\" is not supported; default, linear and llama3 are",
                         type);
    return OK;
}

void rotary_row(const rotary_spec *self, int position, float *out)
{
    const int pairs = self->size / 2;
    for (int i = 0; i < pairs; i++) {
        const float angle = (float)position * self->frequencies[i];
        out[i] = cosf(angle);
        out[pairs + i] = sinf(angle);
    }
}
