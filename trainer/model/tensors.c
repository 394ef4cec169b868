#include "model/tensors.h"

#include <stdio.h>

static int list_layer(const layer_spec *spec, int layer, tensor_id *out)
{
    int count = 0;
    const int last_norm = spec->qk_norm ? MODULE_K_NORM : MODULE_MLP_NORM;
    for (int module = MODULE_ATTENTION_NORM; module <= last_norm; module++)
        out[count++] = (tensor_id){layer, module, false};
    for (int kind = 0; kind < MATMUL_COUNT; kind++) {
        for (projection p = matmul_projections[kind].first; p < matmul_projections[kind].end; p++) {
            out[count++] = (tensor_id){layer, p, false};
            if (spec->biased[kind])
                out[count++] = (tensor_id){layer, p, true};
        }
    }
    return count;
}

int tensors_list(const architecture *shape, tensor_id out[MODEL_TENSOR_LIMIT])
{
    int count = 0;
    out[count++] = (tensor_id){NO_LAYER, MODULE_EMBEDDING, false};
    for (int layer = 0; layer < shape->layer_count; layer++)
        count += list_layer(&shape->layers[layer], layer, out + count);
    out[count++] = (tensor_id){NO_LAYER, MODULE_FINAL_NORM, false};
    out[count++] = (tensor_id){NO_LAYER, MODULE_HEAD, false};
    return count;
}

matrix_size tensor_size(const architecture *shape, tensor_id id)
{
    if (id.module < PROJECTION_COUNT) {
        const matrix_size size = projection_size(shape, id.layer, id.module);
        return (matrix_size){size.out, id.is_bias ? 0 : size.in};
    }
    if (id.module == MODULE_EMBEDDING || id.module == MODULE_HEAD)
        return (matrix_size){shape->vocabulary, shape->hidden};
    if (id.module == MODULE_Q_NORM || id.module == MODULE_K_NORM)
        return (matrix_size){shape->layers[id.layer].heads.size, 0};
    return (matrix_size){shape->hidden, 0};
}

static module_path name_in(const module_names *names, tensor_id id)
{
    module_path name;
    const char *suffix = id.is_bias ? "bias" : "weight";
    if (id.layer == NO_LAYER)
        snprintf(name.text, sizeof name.text, "%s.%s", names->modules[id.module], suffix);
    else
        snprintf(name.text, sizeof name.text, "%s.%d.%s.%s", names->layers, id.layer,
                 names->modules[id.module], suffix);
    return name;
}

module_path tensor_name(const architecture *shape, tensor_id id)
{
    return name_in(shape->family->names, id);
}

module_path tensor_gguf_name(const architecture *shape, tensor_id id)
{
    return name_in(shape->family->gguf.names, id);
}

bool tensor_is_interleaved(const architecture *shape, tensor_id id)
{
    return shape->family->gguf.interleaves_heads &&
           (id.module == PROJECTION_Q || id.module == PROJECTION_K);
}

int tensor_row_at_gguf_row(const architecture *shape, tensor_id id, int row)
{
    if (!tensor_is_interleaved(shape, id))
        return row;
    const int size = shape->layers[id.layer].heads.size, within = row % size;
    return row - within + within / 2 + within % 2 * size / 2;
}
