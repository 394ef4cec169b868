#include "formats/bitsandbytes.h"

#include "base/json.h"
#include "base/numbers.h"
#include "formats/weights.h"

constexpr json_int_t SIZE_LIMIT = 1 << 24;

static const stored_tensor *find_companion(const safetensors *files, const stored_tensor *codes,
                                           const char *suffix)
{
    char name[320];
    snprintf(name, sizeof name, "%s.%s", codes->name, suffix);
    return safetensors_find(files, name);
}

bool bnb_is_packed(const safetensors *files, const stored_tensor *tensor)
{
    return find_companion(files, tensor, "absmax") || find_companion(files, tensor, "quant_map");
}

static status need_companion(const safetensors *files, const stored_tensor *codes,
                             const char *suffix, stored_type type, size_t count,
                             const stored_tensor **out, error *err)
{
    *out = find_companion(files, codes, suffix);
    if (!*out || (*out)->type != type || (*out)->elements != count)
        return error_set(err, ERR_INPUT,
                         "%s: %s.%s is missing, or does not fit its matrix; download or save the "
                         "model again",
                         codes->file, codes->name, suffix);
    return OK;
}

/* 0 for anything but a sound size. */
static size_t size_of(const json_t *value)
{
    const json_int_t size = json_integer_value(value);
    return size > 0 && size <= SIZE_LIMIT ? (size_t)size : 0;
}

static float float_at(const stored_tensor *tensor, size_t index)
{
    float value;
    memcpy(&value, (const char *)tensor->data + index * sizeof value, sizeof value);
    return value;
}

static status read_settings(const safetensors *files, bnb_matrix *self, bool *nested, error *err)
{
    const stored_tensor *codes = self->codes;
    const stored_tensor *state = find_companion(files, codes, "quant_state.bitsandbytes__nf4");
    if (!state)
        return error_set(err, ERR_UNSUPPORTED,
                         "%s: %s is not saved as bitsandbytes' NF4; use the model's 16-bit release",
                         codes->file, codes->name);
    json_t *settings = json_loadb(state->data, state->bytes, 0, nullptr);
    const json_t *shape = json_member(settings, "shape");
    self->rows = json_array_size(shape) == 2 ? size_of(json_array_get(shape, 0)) : 0;
    self->cols = size_of(json_array_get(shape, 1));
    self->block = size_of(json_member(settings, "blocksize"));
    self->outer_block = size_of(json_member(settings, "nested_blocksize"));
    self->offset = (float)json_number_value(json_member(settings, "nested_offset"));
    *nested = json_member(settings, "nested_offset");
    json_decref(settings);
    if (self->rows * self->cols == 0 || codes->bytes != DIVIDE_UP(self->rows * self->cols, 2) ||
        self->block == 0 || (*nested && self->outer_block == 0))
        return error_set(err, ERR_INPUT,
                         "%s: %s does not fit its matrix; download or save the model again",
                         state->file, state->name);
    if (self->block % NF4_BLOCK != 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "%s: %s has blocks of %zu values, where a multiple of %d is needed; use "
                         "the model's 16-bit release",
                         codes->file, codes->name, self->block, NF4_BLOCK);
    return OK;
}

status bnb_describe(const safetensors *files, const stored_tensor *codes, bnb_matrix *out,
                    error *err)
{
    *out = (bnb_matrix){.codes = codes};
    bool nested = false;
    TRY(read_settings(files, out, &nested, err));
    const size_t blocks = DIVIDE_UP(out->rows * out->cols, out->block);
    TRY(need_companion(files, codes, "absmax", nested ? STORED_U8 : STORED_F32, blocks,
                       &out->scales, err));
    if (!nested)
        return OK;
    TRY(need_companion(files, codes, "nested_quant_map", STORED_F32, 256, &out->table, err));
    return need_companion(files, codes, "nested_absmax", STORED_F32,
                          DIVIDE_UP(blocks, out->outer_block), &out->outer_scales, err);
}

void bnb_decode_scales(const bnb_matrix *self, float *out)
{
    const size_t count = DIVIDE_UP(self->rows * self->cols, NF4_BLOCK);
    for (size_t i = 0; i < count; i++) {
        const size_t own = i / (self->block / NF4_BLOCK);
        if (!self->table) {
            out[i] = float_at(self->scales, own);
            continue;
        }
        const float unit = float_at(self->table, ((const uint8_t *)self->scales->data)[own]);
        out[i] = unit * float_at(self->outer_scales, own / self->outer_block) + self->offset;
    }
}
