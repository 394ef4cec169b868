/* LoRA adapters as PEFT keeps them: a folder with adapter_config.json and
 * adapter_model.safetensors. */
#ifndef VULKORA_FORMATS_PEFT_H
#define VULKORA_FORMATS_PEFT_H

#include "base/arena.h"
#include "base/error.h"

#include <stddef.h>

#define PEFT_CONFIG_FILE "adapter_config.json"
#define PEFT_WEIGHTS_FILE "adapter_model.safetensors"

/* One adapted projection: W + scale * B A. */
typedef struct {
    const char *path; /* "model.layers.0.self_attn.q_proj" */
    size_t rank, in, out;
    double scale;   /* set by peft_read; peft_write derives it from `alpha` and `use_rslora` */
    const float *a; /* [rank, in] */
    const float *b; /* [out, rank] */
} peft_module;

typedef struct {
    const char *base_model; /* nullptr when the adapter names none */
    const char *revision;   /* of the base model, or nullptr */
    size_t rank;
    double alpha, dropout;
    bool use_rslora;
    const char *const *targets; /* "q_proj", ...; when read, the last parts of the modules' paths */
    size_t target_count;
    const peft_module *modules; /* when read, sorted bytewise by path */
    size_t module_count;
    arena pool; /* owns all of the above after peft_read */
} peft_adapter;

/* alpha / rank, or alpha / sqrt(rank) with rsLoRA. */
double peft_scale(double alpha, size_t rank, bool use_rslora);

/* Reads f32, f16 or bf16 weights, and folds `rank_pattern`, `alpha_pattern` and rsLoRA into each
 * module's rank and scale, which may so differ from the adapter's. Refuses whatever is not plain
 * LoRA on linear layers. The caller checks the paths and sizes against its model. On failure `out`
 * is empty. */
status peft_read(const char *folder, peft_adapter *out, error *err);
void peft_free(peft_adapter *adapter);

void peft_sort_modules(peft_module *modules, size_t count);

/* For a reader: sorts `modules`, which live in the adapter's pool, and lists their targets. */
status peft_take_modules(peft_adapter *adapter, peft_module *modules, size_t module_count,
                         error *err);

/* nullptr when the module is not adapted. */
const peft_module *peft_find(const peft_adapter *adapter, const char *path);

/* Creates the folder and writes the weights, in f32, and then the config, each whole or not at all.
 * Every module must have the adapter's rank. With a non-finite value nothing is written. */
status peft_write(const char *folder, const peft_adapter *adapter, error *err);

#endif
