#include "app/starting_adapter.h"

#include "base/log.h"

#include <math.h>

static status describe_from_config(const train_config *config, const architecture *shape,
                                   peft_adapter *out, error *err)
{
    const adapter_request request = {.targets = config->lora_target_modules.items,
                                     .target_count = config->lora_target_modules.count,
                                     .all_projections = config->lora_target_linear,
                                     .rank = config->lora_r,
                                     .alpha = config->lora_alpha,
                                     .dropout = config->lora_dropout,
                                     .use_rslora = config->peft_use_rslora};
    return adapter_describe(shape, &request, out, err);
}

static status check_uniform(const peft_adapter *adapter, error *err)
{
    const double scale = peft_scale(adapter->alpha, adapter->rank, adapter->use_rslora);
    for (size_t i = 0; i < adapter->module_count; i++) {
        const peft_module *module = &adapter->modules[i];
        if (module->rank != adapter->rank || fabs(module->scale - scale) > 1e-9 * scale)
            return error_set(err, ERR_UNSUPPORTED,
                             "%s has a rank or an alpha of its own, which can be served but not "
                             "trained further; start a new adapter",
                             module->path);
    }
    return OK;
}

/* Whether the config's targets are exactly the adapter's modules. */
static bool targets_agree(const train_config *config, const architecture *shape,
                          const peft_adapter *adapter)
{
    peft_adapter named;
    bool agree = describe_from_config(config, shape, &named, &(error){}) == OK &&
                 named.module_count == adapter->module_count;
    for (size_t i = 0; agree && i < named.module_count; i++)
        agree = peft_find(adapter, named.modules[i].path);
    peft_free(&named);
    return agree;
}

static void warn_if_overruled(const train_config *config, const char *key, bool agrees)
{
    if (!agrees && config_is_set(config, key))
        log_warning("%s differs from the adapter in %s, whose own setting is used", key,
                    config->lora_model_dir);
}

static status adopt_targets(train_config *config, const architecture *shape, peft_adapter *adapter,
                            error *err)
{
    const bool agree = targets_agree(config, shape, adapter);
    warn_if_overruled(config, "lora_target_modules", agree);
    warn_if_overruled(config, "lora_target_linear", agree || !config->lora_target_linear);
    config->lora_target_linear = false;
    config->lora_target_modules = (text_list){adapter->targets, adapter->target_count};
    if (targets_agree(config, shape, adapter))
        return OK;
    /* Only some layers are adapted, so short names would claim too much. */
    const char **paths = arena_alloc(&adapter->pool, adapter->module_count, sizeof *paths);
    if (!paths)
        return error_memory(err, "reading the adapter");
    for (size_t i = 0; i < adapter->module_count; i++)
        paths[i] = adapter->modules[i].path;
    adapter->targets = paths;
    adapter->target_count = adapter->module_count;
    config->lora_target_modules = (text_list){paths, adapter->module_count};
    return OK;
}

static status adopt(train_config *config, const architecture *shape, peft_adapter *adapter,
                    error *err)
{
    TRY(check_uniform(adapter, err));
    TRY(adopt_targets(config, shape, adapter, err));
    warn_if_overruled(config, "lora_r", (size_t)config->lora_r == adapter->rank);
    warn_if_overruled(config, "lora_alpha", config->lora_alpha == adapter->alpha);
    warn_if_overruled(config, "peft_use_rslora", config->peft_use_rslora == adapter->use_rslora);
    config->lora_r = (int)adapter->rank;
    config->lora_alpha = adapter->alpha;
    config->peft_use_rslora = adapter->use_rslora;
    if (config_is_set(config, "lora_dropout"))
        adapter->dropout = config->lora_dropout;
    config->lora_dropout = adapter->dropout;
    return OK;
}

status starting_adapter(train_config *config, const architecture *shape, peft_adapter *out,
                        error *err)
{
    if (!config->lora_model_dir)
        return describe_from_config(config, shape, out, err);
    TRY(adapter_read(config->lora_model_dir, shape, out, err));
    const status st = adopt(config, shape, out, err);
    return st == OK ? OK : error_context(err, st, "%s", config->lora_model_dir);
}
