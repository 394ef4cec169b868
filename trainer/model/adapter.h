/* Which of a model's projections an adapter covers. Adapters travel as peft_adapter. */
#ifndef VULKORA_MODEL_ADAPTER_H
#define VULKORA_MODEL_ADAPTER_H

#include "formats/peft.h"
#include "model/architecture.h"

constexpr int RANK_LIMIT = 256;

typedef struct {
    const char *const *targets; /* each matches the module paths that end with it, as in PEFT */
    size_t target_count;
    bool all_projections;
    int rank;
    double alpha, dropout;
    bool use_rslora;
} adapter_request;

/* A new adapter whose modules have shapes but no values yet. A target that matches nothing is an
 * error. Free the result with peft_free, whatever the status. */
status adapter_describe(const architecture *shape, const adapter_request *request,
                        peft_adapter *out, error *err);

/* The module of each projection, or nullptr. */
typedef struct {
    const peft_module *modules[LAYER_LIMIT][PROJECTION_COUNT];
} adapter_map;

/* Fails on a module that the model lacks, or has in another size. `adapter` may be nullptr. */
status adapter_bind(const architecture *shape, const peft_adapter *adapter, adapter_map *out,
                    error *err);

/* Reads a PEFT folder or a GGUF adapter, and checks it against the model. On failure `out` is
 * empty. */
status adapter_read(const char *path, const architecture *shape, peft_adapter *out, error *err);

size_t adapter_parameter_count(const peft_adapter *adapter);

#endif
