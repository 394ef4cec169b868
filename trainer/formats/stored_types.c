#include "formats/stored_types.h"

#include "base/numbers.h"

#include <stdio.h>

static const stored_type_info TYPES[] = {
    {"F32", STORED_F32, 32},
    {"F16", STORED_F16, 16},
    {"BF16", STORED_BF16, 16},
    {"F64", STORED_F64, 64},
    {"I32", STORED_I32, 32},
    {"I64", STORED_I64, 64},
    {"U8", STORED_U8, 8},
    {"BOOL", STORED_OTHER, 8},
    {"I8", STORED_OTHER, 8},
    {"I16", STORED_OTHER, 16},
    {"U16", STORED_OTHER, 16},
    {"U32", STORED_OTHER, 32},
    {"U64", STORED_OTHER, 64},
    {"C64", STORED_OTHER, 64},
    {"F8_E4M3", STORED_OTHER, 8},
    {"F8_E5M2", STORED_OTHER, 8},
    {"F8_E4M3FNUZ", STORED_OTHER, 8},
    {"F8_E5M2FNUZ", STORED_OTHER, 8},
    {"F8_E8M0", STORED_OTHER, 8},
    {"F6_E2M3", STORED_OTHER, 6},
    {"F6_E3M2", STORED_OTHER, 6},
    {"F4", STORED_OTHER, 4},
};

const stored_type_info *stored_type_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (strcmp(TYPES[i].name, name) == 0)
            return &TYPES[i];
    return nullptr;
}

const stored_type_info *stored_type_of(stored_type type)
{
    for (size_t i = 0; type != STORED_OTHER && i < COUNT_OF(TYPES); i++)
        if (TYPES[i].type == type)
            return &TYPES[i];
    return nullptr;
}

bool stored_measure(stored_tensor *tensor, const stored_type_info *info)
{
    size_t elements = 1;
    for (size_t i = 0; i < tensor->dims; i++) {
        if (tensor->shape[i] != 0 && elements > SIZE_MAX / info->bits / tensor->shape[i])
            return false;
        elements *= tensor->shape[i];
    }
    tensor->elements = elements;
    tensor->bytes = elements * info->bits / 8;
    tensor->type_name = info->name;
    return elements * info->bits % 8 == 0;
}

bool stored_to_f32(const stored_tensor *tensor, float *out)
{
    if (tensor->type == STORED_F32) {
        memcpy(out, tensor->data, tensor->elements * sizeof *out);
        return true;
    }
    if (tensor->type != STORED_F16 && tensor->type != STORED_BF16)
        return false;
    const unsigned char *bytes = tensor->data;
    for (size_t i = 0; i < tensor->elements; i++) {
        uint16_t half;
        memcpy(&half, bytes + i * sizeof half, sizeof half);
        out[i] = tensor->type == STORED_F16 ? f16_to_f32(half) : bf16_to_f32(half);
    }
    return true;
}

short_text stored_shape_text(const stored_tensor *tensor)
{
    short_text out = {"["};
    size_t length = 1;
    for (size_t i = 0; i < tensor->dims && length < sizeof out.text; i++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%zu",
                                   i > 0 ? ", " : "", tensor->shape[i]);
    if (length + 1 < sizeof out.text)
        memcpy(out.text + length, "]", sizeof "]");
    else
        memcpy(out.text + sizeof out.text - sizeof "...]", "...]", sizeof "...]");
    return out;
}
