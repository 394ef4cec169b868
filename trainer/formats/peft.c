#include "formats/peft.h"

#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "formats/peft_config.h"
#include "formats/safetensors.h"
#include "formats/weights.h"

#include <math.h>
#include <stdlib.h>

/* A tensor's name is the prefix, the module's path and a suffix. */
#define PREFIX "base_model.model."
#define SUFFIX_A ".lora_A.weight"
#define SUFFIX_B ".lora_B.weight"

double peft_scale(double alpha, size_t rank, bool use_rslora)
{
    return alpha / (use_rslora ? sqrt((double)rank) : (double)rank);
}

/* The length of the module's path in `name`, or 0 if the name is of another form. */
static size_t path_length(const char *name, const char *suffix)
{
    const size_t length = strlen(name), frame = strlen(PREFIX) + strlen(suffix);
    if (length <= frame || strncmp(name, PREFIX, strlen(PREFIX)) != 0 ||
        strcmp(name + length - strlen(suffix), suffix) != 0)
        return 0;
    return length - frame;
}

static status read_matrix(const stored_tensor *tensor, arena *pool, const float **out, error *err)
{
    float *values = arena_alloc(pool, tensor->elements, sizeof *values);
    if (!values)
        return error_memory(err, "reading an adapter");
    if (!stored_to_f32(tensor, values))
        return error_set(err, ERR_UNSUPPORTED, "%s: %s is %s; save it as f32, f16 or bf16",
                         tensor->file, tensor->name, tensor->type_name);
    if (!floats_are_finite(values, tensor->elements))
        return error_set(err, ERR_INPUT,
                         "%s: %s holds NaN or infinity; use a checkpoint from before its training "
                         "diverged",
                         tensor->file, tensor->name);
    *out = values;
    return OK;
}

static status read_module(const stored_tensor *a, const stored_tensor *b, arena *pool,
                          peft_module *module, error *err)
{
    if (a->dims != 2 || b->dims != 2 || a->shape[0] != b->shape[1] || a->elements == 0 ||
        b->elements == 0)
        return error_set(
            err, ERR_INPUT, "%s: %s has A %s and B %s, where [rank, in] and [out, rank] are needed",
            a->file, module->path, stored_shape_text(a).text, stored_shape_text(b).text);
    module->rank = a->shape[0];
    module->in = a->shape[1];
    module->out = b->shape[0];
    TRY(read_matrix(a, pool, &module->a, err));
    return read_matrix(b, pool, &module->b, err);
}

/* Gives the path of the module that `tensor` is half of, and its other half. */
static status find_partner(const safetensors *weights, const stored_tensor *tensor, arena *pool,
                           const char **path, const stored_tensor **partner, error *err)
{
    const size_t as_a = path_length(tensor->name, SUFFIX_A);
    const size_t as_b = path_length(tensor->name, SUFFIX_B);
    if (!as_a && !as_b)
        return error_set(err, ERR_UNSUPPORTED,
                         "%s: %.200s is not supported; every tensor must be " PREFIX
                         "MODULE" SUFFIX_A " or " SUFFIX_B " of a linear layer",
                         tensor->file, tensor->name);
    *path = arena_copy_text(pool, tensor->name + strlen(PREFIX), as_a + as_b);
    const char *name =
        *path ? arena_format(pool, PREFIX "%s%s", *path, as_a ? SUFFIX_B : SUFFIX_A) : nullptr;
    if (!name)
        return error_memory(err, "reading an adapter");
    *partner = safetensors_find(weights, name);
    if (!*partner)
        return error_set(err, ERR_INPUT, "%s lacks %.200s; save the adapter again", tensor->file,
                         name);
    return OK;
}

static int compare_modules(const void *a, const void *b)
{
    return strcmp(((const peft_module *)a)->path, ((const peft_module *)b)->path);
}

void peft_sort_modules(peft_module *modules, size_t count)
{
    qsort(modules, count, sizeof *modules, compare_modules);
}

static status read_modules(const safetensors *weights, peft_adapter *adapter, peft_module *modules,
                           error *err)
{
    for (size_t i = 0; i < safetensors_count(weights); i++) {
        const stored_tensor *tensor = safetensors_at(weights, i), *partner;
        peft_module module = {};
        TRY(find_partner(weights, tensor, &adapter->pool, &module.path, &partner, err));
        if (path_length(tensor->name, SUFFIX_A) > 0) {
            TRY(read_module(tensor, partner, &adapter->pool, &module, err));
            modules[adapter->module_count++] = module;
        }
    }
    return OK;
}

status peft_take_modules(peft_adapter *adapter, peft_module *modules, size_t module_count,
                         error *err)
{
    peft_sort_modules(modules, module_count);
    adapter->modules = modules;
    adapter->module_count = module_count;
    const char **targets = arena_alloc(&adapter->pool, adapter->module_count, sizeof *targets);
    if (!targets)
        return error_memory(err, "reading an adapter");
    size_t count = 0;
    for (size_t i = 0; i < adapter->module_count; i++) {
        const char *path = adapter->modules[i].path, *dot = strrchr(path, '.');
        const char *name = dot ? dot + 1 : path;
        size_t known = 0;
        while (known < count && strcmp(targets[known], name) != 0)
            known++;
        if (known == count)
            targets[count++] = name;
    }
    adapter->targets = targets;
    adapter->target_count = count;
    return OK;
}

static status open_weights(const char *folder, safetensors **out, error *err)
{
    file_path path, pickled;
    TRY(path_format(&path, err, "%s/" PEFT_WEIGHTS_FILE, folder));
    TRY(path_format(&pickled, err, "%s/adapter_model.bin", folder));
    if (!path_is_file(path.text) && path_is_file(pickled.text))
        return error_set(err, ERR_UNSUPPORTED,
                         "%s is a PyTorch file, which can hold code; have PEFT save the adapter "
                         "again, as safetensors",
                         pickled.text);
    TRY(safetensors_open(path.text, out, err));
    if (safetensors_count(*out) == 0)
        return error_set(err, ERR_INPUT, "%s holds no tensors; save the adapter again", path.text);
    return OK;
}

/* Leaves `weights` for the caller to close. */
static status read_adapter(const char *folder, const char *config_path, json_t *config,
                           safetensors **weights, peft_adapter *adapter, error *err)
{
    status st = peft_config_read(config, adapter, err);
    if (st != OK)
        return error_context(err, st, "%s", config_path);
    TRY(open_weights(folder, weights, err));
    peft_module *modules =
        arena_alloc(&adapter->pool, safetensors_count(*weights), sizeof *modules);
    if (!modules)
        return error_memory(err, "reading an adapter");
    TRY(read_modules(*weights, adapter, modules, err));
    for (size_t i = 0; i < adapter->module_count; i++) {
        st = peft_config_resolve(config, adapter, &modules[i], err);
        if (st != OK)
            return error_context(err, st, "%s", config_path);
    }
    return peft_take_modules(adapter, modules, adapter->module_count, err);
}

status peft_read(const char *folder, peft_adapter *out, error *err)
{
    *out = (peft_adapter){};
    file_path config_path;
    TRY(path_format(&config_path, err, "%s/" PEFT_CONFIG_FILE, folder));
    if (!path_is_file(config_path.text))
        return error_set(err, ERR_INPUT,
                         "%s is not a PEFT adapter; name a folder that has " PEFT_CONFIG_FILE,
                         folder);
    json_t *config;
    TRY(json_read_object(config_path.text, &config, err));
    safetensors *weights = nullptr;
    const status st = read_adapter(folder, config_path.text, config, &weights, out, err);
    safetensors_close(weights);
    json_decref(config);
    if (st != OK)
        peft_free(out);
    return st;
}

void peft_free(peft_adapter *adapter)
{
    arena_free(&adapter->pool);
    *adapter = (peft_adapter){};
}

const peft_module *peft_find(const peft_adapter *adapter, const char *path)
{
    for (size_t i = 0; i < adapter->module_count; i++)
        if (strcmp(adapter->modules[i].path, path) == 0)
            return &adapter->modules[i];
    return nullptr;
}

static status check_writable(const peft_adapter *adapter, error *err)
{
    for (size_t i = 0; i < adapter->module_count; i++) {
        const peft_module *module = &adapter->modules[i];
        if (module->rank != adapter->rank)
            return error_set(err, ERR_INTERNAL, "%s has rank %zu in an adapter of rank %zu",
                             module->path, module->rank, adapter->rank);
        if (!floats_are_finite(module->a, module->rank * module->in) ||
            !floats_are_finite(module->b, module->out * module->rank))
            return error_set(err, ERR_NUMERIC,
                             "the adapter of %s holds NaN or infinity, and was not saved; lower "
                             "learning_rate",
                             module->path);
    }
    return OK;
}

static status write_weights(const char *folder, const peft_adapter *adapter, arena *pool,
                            error *err)
{
    stored_tensor *tensors = arena_alloc(pool, 2 * adapter->module_count, sizeof *tensors);
    if (!tensors)
        return error_memory(err, "writing an adapter");
    for (size_t i = 0; i < adapter->module_count; i++) {
        const peft_module *module = &adapter->modules[i];
        stored_tensor *a = &tensors[2 * i], *b = a + 1;
        *a = (stored_tensor){.name = arena_format(pool, PREFIX "%s" SUFFIX_A, module->path),
                             .type = STORED_F32,
                             .dims = 2,
                             .shape = {module->rank, module->in},
                             .data = module->a};
        *b = (stored_tensor){.name = arena_format(pool, PREFIX "%s" SUFFIX_B, module->path),
                             .type = STORED_F32,
                             .dims = 2,
                             .shape = {module->out, module->rank},
                             .data = module->b};
        if (!a->name || !b->name)
            return error_memory(err, "writing an adapter");
    }
    file_path path;
    TRY(path_format(&path, err, "%s/" PEFT_WEIGHTS_FILE, folder));
    const metadata_entry format = {"format", "pt"};
    return safetensors_write(path.text, tensors, 2 * adapter->module_count, &format, 1, err);
}

status peft_write(const char *folder, const peft_adapter *adapter, error *err)
{
    file_path config_path;
    TRY(path_format(&config_path, err, "%s/" PEFT_CONFIG_FILE, folder));
    TRY(check_writable(adapter, err));
    TRY(folder_create(folder, err));
    arena pool = {};
    status st = write_weights(folder, adapter, &pool, err);
    arena_free(&pool);
    TRY(st);
    json_t *config = peft_config_describe(adapter);
    st = json_write_file(config_path.text, config, err);
    json_decref(config);
    return st;
}
