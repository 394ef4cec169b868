#include "model/adapter.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/suggest.h"
#include "model/gguf_adapter.h"

#include <stdlib.h>
#include <string.h>

static const char *last_part(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : path;
}

static bool matches(const char *path, const char *target)
{
    const size_t length = strlen(path), tail = strlen(target);
    return tail <= length && strcmp(path + length - tail, target) == 0 &&
           (tail == length || path[length - tail - 1] == '.');
}

static module_path path_at(const architecture *shape, int index)
{
    return projection_path(shape, index / PROJECTION_COUNT, index % PROJECTION_COUNT);
}

static status check_target(const architecture *shape, const char *target, error *err)
{
    for (int i = 0; i < shape->layer_count * PROJECTION_COUNT; i++)
        if (matches(path_at(shape, i).text, target))
            return OK;
    suggestion near = {.typed = target};
    buffer known = {};
    for (int p = 0; p < PROJECTION_COUNT; p++) {
        suggestion_offer(&near, last_part(shape->family->names->modules[p]));
        buffer_format(&known, "%s%s", p ? ", " : "", last_part(shape->family->names->modules[p]));
    }
    if (near.best)
        buffer_format(&known, ". Did you mean \"%s\"?", near.best);
    error_write(err, "lora_target_modules: \"%s\" is no projection of this model, which has %s",
                target, buffer_text(&known));
    buffer_free(&known);
    return ERR_INPUT;
}

static bool is_targeted(const adapter_request *request, const char *path)
{
    for (size_t i = 0; i < request->target_count; i++)
        if (matches(path, request->targets[i]))
            return true;
    return request->all_projections;
}

status adapter_describe(const architecture *shape, const adapter_request *request,
                        peft_adapter *out, error *err)
{
    *out = (peft_adapter){.rank = (size_t)request->rank,
                          .alpha = request->alpha,
                          .dropout = request->dropout,
                          .use_rslora = request->use_rslora,
                          .targets = request->targets,
                          .target_count = request->target_count};
    for (size_t i = 0; i < request->target_count; i++)
        TRY(check_target(shape, request->targets[i], err));
    const int candidates = shape->layer_count * PROJECTION_COUNT;
    peft_module *modules = arena_alloc(&out->pool, (size_t)candidates, sizeof *modules);
    const char **all_names = arena_alloc(&out->pool, PROJECTION_COUNT, sizeof *all_names);
    if (!modules || !all_names)
        return error_memory(err, "making an adapter");
    if (request->all_projections) {
        for (int p = 0; p < PROJECTION_COUNT; p++)
            all_names[p] = last_part(shape->family->names->modules[p]);
        out->targets = all_names;
        out->target_count = PROJECTION_COUNT;
    }
    for (int i = 0; i < candidates; i++) {
        const module_path path = path_at(shape, i);
        if (!is_targeted(request, path.text))
            continue;
        const matrix_size size = projection_size(shape, i / PROJECTION_COUNT, i % PROJECTION_COUNT);
        peft_module *module = &modules[out->module_count++];
        *module = (peft_module){.path = arena_format(&out->pool, "%s", path.text),
                                .rank = out->rank,
                                .in = (size_t)size.in,
                                .out = (size_t)size.out,
                                .scale = peft_scale(out->alpha, out->rank, out->use_rslora)};
        if (!module->path)
            return error_memory(err, "making an adapter");
    }
    if (out->module_count == 0)
        return error_set(err, ERR_INPUT,
                         "there is nothing to train: name lora_target_modules, or set "
                         "lora_target_linear: true");
    peft_sort_modules(modules, out->module_count);
    out->modules = modules;
    return OK;
}

/* The projection's place among all of the model's, or -1. */
static int find_projection(const architecture *shape, const char *path)
{
    const size_t prefix = strlen(shape->family->names->layers) + 1;
    const long layer = strlen(path) > prefix ? strtol(path + prefix, nullptr, 10) : -1;
    for (int p = 0; layer >= 0 && layer < shape->layer_count && p < PROJECTION_COUNT; p++) {
        const int index = (int)layer * PROJECTION_COUNT + p;
        if (strcmp(path_at(shape, index).text, path) == 0)
            return index;
    }
    return -1;
}

status adapter_bind(const architecture *shape, const peft_adapter *adapter, adapter_map *out,
                    error *err)
{
    memset(out, 0, sizeof *out);
    for (size_t i = 0; adapter && i < adapter->module_count; i++) {
        const peft_module *module = &adapter->modules[i];
        const int index = find_projection(shape, module->path);
        if (index < 0)
            return error_set(err, ERR_INPUT,
                             "the adapter has %s, which is no projection of this model's layers; "
                             "use the base model that it was trained on",
                             module->path);
        const int layer = index / PROJECTION_COUNT, p = index % PROJECTION_COUNT;
        const matrix_size size = projection_size(shape, layer, p);
        if (module->out != (size_t)size.out || module->in != (size_t)size.in)
            return error_set(
                err, ERR_INPUT,
                "the adapter's %s is [%zu, %zu], but this model's is [%d, %d]; use the "
                "base model that it was trained on",
                module->path, module->out, module->in, size.out, size.in);
        if (module->rank > RANK_LIMIT)
            return error_set(err, ERR_UNSUPPORTED, "the adapter's %s has rank %zu; the limit is %d",
                             module->path, module->rank, RANK_LIMIT);
        out->modules[layer][p] = module;
    }
    return OK;
}

status adapter_read(const char *path, const architecture *shape, peft_adapter *out, error *err)
{
    if (!path_is_folder(path) && (!path_is_file(path) || path_has_suffix(path, ".safetensors"))) {
        *out = (peft_adapter){};
        return error_set(
            err, ERR_INPUT, "%s %s; name a folder that has " PEFT_CONFIG_FILE ", or a GGUF adapter",
            path, path_is_file(path) ? "is only part of an adapter" : "does not exist");
    }
    if (path_is_file(path))
        return gguf_adapter_read(path, shape, out, err);
    TRY(peft_read(path, out, err));
    adapter_map map;
    const status st = adapter_bind(shape, out, &map, err);
    if (st == OK)
        return OK;
    peft_free(out);
    return error_context(err, st, "%s", path);
}

size_t adapter_parameter_count(const peft_adapter *adapter)
{
    size_t count = 0;
    for (size_t i = 0; i < adapter->module_count; i++)
        count += adapter->modules[i].rank * (adapter->modules[i].in + adapter->modules[i].out);
    return count;
}
