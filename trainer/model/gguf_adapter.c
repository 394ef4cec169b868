#include "model/gguf_adapter.h"

#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "formats/gguf.h"
#include "formats/weights.h"
#include "model/tensors.h"

#include <math.h>
#include <stdlib.h>

#define OTHER_BASE "; use the base model that it was trained on"

static tensor_id projection_at(int index)
{
    return (tensor_id){index / PROJECTION_COUNT, index % PROJECTION_COUNT, false};
}

/* `half` is 'a' or 'b'. */
static module_path half_name(const architecture *shape, tensor_id id, char half)
{
    module_path name = tensor_gguf_name(shape, id);
    const size_t length = strlen(name.text);
    snprintf(name.text + length, sizeof name.text - length, ".lora_%c", half);
    return name;
}

static bool has_text(const json_t *metadata, const char *key, const char *text)
{
    const char *own = json_string_value(json_member(metadata, key));
    return own && strcmp(own, text) == 0;
}

static status check_kind(const json_t *metadata, const architecture *shape, error *err)
{
    const char *own = json_string_value(json_member(metadata, "general.architecture"));
    if (!has_text(metadata, "general.type", "adapter") ||
        !has_text(metadata, "adapter.type", "lora"))
        return error_set(err, ERR_INPUT,
                         "this is no LoRA adapter; a whole model is given as MODEL "
                         "or base_model");
    if (!has_text(metadata, "general.architecture", shape->family->gguf.architecture))
        return error_set(
            err, ERR_INPUT,
            "the adapter is for the architecture %.80s, and the model is %s" OTHER_BASE,
            own ? own : "(none)", shape->family->gguf.architecture);
    if (json_member(metadata, "adapter.alora.invocation_tokens"))
        return error_set(err, ERR_UNSUPPORTED, "activated LoRA (aLoRA) is not supported");
    return OK;
}

typedef struct {
    tensor_id id;
    const gguf_tensor *a, *b;
} tensor_pair;

static status check_pair(const architecture *shape, const tensor_pair *pair, error *err)
{
    const gguf_tensor *a = pair->a, *b = pair->b;
    if (!a || !b)
        return error_set(err, ERR_INPUT, "%s is missing; convert the adapter again",
                         half_name(shape, pair->id, a ? 'b' : 'a').text);
    const matrix_size size = tensor_size(shape, pair->id);
    if (a->dims != 2 || a->rows != b->cols || a->cols != (size_t)size.in ||
        b->rows != (size_t)size.out)
        return error_set(err, ERR_INPUT,
                         "%s is [%zu, %zu] and its lora_b [%zu, %zu], but this model needs "
                         "[rank, %d] and [%d, rank]" OTHER_BASE,
                         a->name, a->rows, a->cols, b->rows, b->cols, size.in, size.out);
    if (a->rows > RANK_LIMIT)
        return error_set(err, ERR_UNSUPPORTED, "%s has rank %zu; the limit is %d", a->name, a->rows,
                         RANK_LIMIT);
    return OK;
}

static status find_pairs(const gguf *file, const architecture *shape, tensor_pair *pairs,
                         size_t *count, error *err)
{
    for (int i = 0; i < shape->layer_count * PROJECTION_COUNT; i++) {
        const tensor_id id = projection_at(i);
        const tensor_pair pair = {id, gguf_find(file, half_name(shape, id, 'a').text),
                                  gguf_find(file, half_name(shape, id, 'b').text)};
        if (!pair.a && !pair.b)
            continue;
        TRY(check_pair(shape, &pair, err));
        pairs[(*count)++] = pair;
    }
    for (size_t i = 0; i < gguf_count(file); i++) {
        const gguf_tensor *tensor = gguf_at(file, i);
        bool paired = false;
        for (size_t n = 0; n < *count && !paired; n++)
            paired = pairs[n].a == tensor || pairs[n].b == tensor;
        if (!paired)
            return error_set(err, ERR_INPUT,
                             "%s adapts no projection of this model's layers" OTHER_BASE,
                             tensor->name);
    }
    return *count > 0 ? OK : error_set(err, ERR_INPUT, "there are no tensors; convert it again");
}

static status read_half(const architecture *shape, tensor_id id, const gguf_tensor *tensor,
                        bool is_b, arena *pool, const float **out, error *err)
{
    float *values = arena_alloc(pool, tensor->rows * tensor->cols, sizeof *values);
    if (!values)
        return error_memory(err, "reading an adapter");
    for (int row = 0; row < (int)tensor->rows; row++)
        floats_decode(tensor->format,
                      (const char *)tensor->data + tensor->bytes / tensor->rows * row, tensor->cols,
                      values +
                          tensor->cols * (is_b ? tensor_row_at_gguf_row(shape, id, row) : row));
    if (!floats_are_finite(values, tensor->rows * tensor->cols))
        return error_set(err, ERR_INPUT, "%s holds NaN or infinity; convert the adapter again",
                         tensor->name);
    *out = values;
    return OK;
}

static status read_modules(const gguf *file, const architecture *shape, peft_adapter *out,
                           error *err)
{
    TRY(check_kind(gguf_metadata(file), shape, err));
    const size_t limit = (size_t)shape->layer_count * PROJECTION_COUNT;
    tensor_pair *pairs = arena_alloc(&out->pool, limit, sizeof *pairs);
    peft_module *modules = arena_alloc(&out->pool, limit, sizeof *modules);
    if (!pairs || !modules)
        return error_memory(err, "reading an adapter");
    size_t count = 0;
    TRY(find_pairs(file, shape, pairs, &count, err));
    /* In llama.cpp, an alpha of zero means a scale of one. */
    const double alpha = json_number_value(json_member(gguf_metadata(file), "adapter.lora.alpha"));
    out->rank = pairs[0].a->rows;
    out->alpha = alpha != 0 ? alpha : (double)out->rank;
    for (size_t i = 0; i < count; i++) {
        const tensor_pair *pair = &pairs[i];
        const module_path path = projection_path(shape, pair->id.layer, pair->id.module);
        modules[i] = (peft_module){.path = arena_format(&out->pool, "%s", path.text),
                                   .rank = pair->a->rows,
                                   .in = pair->a->cols,
                                   .out = pair->b->rows,
                                   .scale = alpha != 0 ? alpha / (double)pair->a->rows : 1};
        if (!modules[i].path)
            return error_memory(err, "reading an adapter");
        TRY(read_half(shape, pair->id, pair->a, false, &out->pool, &modules[i].a, err));
        TRY(read_half(shape, pair->id, pair->b, true, &out->pool, &modules[i].b, err));
    }
    return peft_take_modules(out, modules, count, err);
}

status gguf_adapter_read(const char *path, const architecture *shape, peft_adapter *out, error *err)
{
    *out = (peft_adapter){};
    gguf *file;
    TRY(gguf_open(path, &file, err));
    const status st = read_modules(file, shape, out, err);
    gguf_close(file);
    if (st == OK)
        return OK;
    peft_free(out);
    return error_context(err, st, "%s", path);
}

/* llama.cpp scales each module by the file's alpha over the module's rank. Whatever else rsLoRA or
 * an alpha of the module's own calls for goes into B. */
static void write_module(FILE *stream, const architecture *shape, tensor_id id,
                         const peft_module *module, float alpha)
{
    fwrite(module->a, sizeof(float), module->rank * module->in, stream);
    gguf_write_padding(stream, module->rank * module->in * sizeof(float));
    const double factor = module->scale * (double)module->rank / alpha;
    for (int row = 0; row < (int)module->out; row++) {
        const float *own = module->b + tensor_row_at_gguf_row(shape, id, row) * module->rank;
        float scaled[RANK_LIMIT];
        for (size_t i = 0; i < module->rank; i++)
            scaled[i] = (float)(own[i] * factor);
        fwrite(scaled, sizeof(float), module->rank, stream);
    }
    gguf_write_padding(stream, module->out * module->rank * sizeof(float));
}

static status write_header(FILE *stream, const architecture *shape, const adapter_map *map,
                           float alpha, arena *pool, error *err)
{
    const int limit = shape->layer_count * PROJECTION_COUNT;
    gguf_tensor *tensors = arena_alloc(pool, 2 * (size_t)limit, sizeof *tensors);
    module_path *names = arena_alloc(pool, 2 * (size_t)limit, sizeof *names);
    if (!tensors || !names)
        return error_memory(err, "writing an adapter");
    size_t count = 0;
    for (int i = 0; i < 2 * limit; i++) {
        const tensor_id id = projection_at(i / 2);
        const peft_module *module = map->modules[id.layer][id.module];
        if (!module)
            continue;
        names[i] = half_name(shape, id, i % 2 ? 'b' : 'a');
        tensors[count++] =
            (gguf_tensor){names[i].text, WEIGHT_F32, 2, .rows = i % 2 ? module->out : module->rank,
                          .cols = i % 2 ? module->rank : module->in};
    }
    json_t *metadata = json_pack("{ss ss ss sf}", "general.architecture",
                                 shape->family->gguf.architecture, "general.type", "adapter",
                                 "adapter.type", "lora", "adapter.lora.alpha", (double)alpha);
    if (!metadata)
        return error_memory(err, "writing an adapter");
    gguf_write_header(stream, metadata, tensors, count);
    json_decref(metadata);
    return OK;
}

status gguf_adapter_write(const char *path, const architecture *shape, const peft_adapter *adapter,
                          error *err)
{
    adapter_map map;
    TRY(adapter_bind(shape, adapter, &map, err));
    const float first = (float)(adapter->modules[0].scale * (double)adapter->modules[0].rank);
    const float alpha = isnormal(first) ? first : 1;
    file_writer writer;
    arena pool = {};
    TRY(file_create(path, &writer, err));
    const status st = write_header(writer.stream, shape, &map, alpha, &pool, err);
    arena_free(&pool);
    if (st != OK) {
        file_abandon(&writer);
        return st;
    }
    for (int i = 0; i < shape->layer_count * PROJECTION_COUNT; i++) {
        const tensor_id id = projection_at(i);
        if (map.modules[id.layer][id.module])
            write_module(writer.stream, shape, id, map.modules[id.layer][id.module], alpha);
    }
    return file_commit(&writer, err);
}
