/* Private to the model: its persistent tensors, from their declaration to their values. */
#ifndef VULKORA_MODEL_PARAMETERS_H
#define VULKORA_MODEL_PARAMETERS_H

#include "model/graph.h"

/* Declares the weights, gains, biases, adapters and caches. No bank exceeds `tensor_bytes`. */
void parameters_declare(graph *g, const model_spec *spec, size_t tensor_bytes);

status parameters_load_frozen(const graph *g, const weight_store *weights, backend *device,
                              error *err);

/* See model_write_adapter and model_read_adapter. */
status parameters_write_adapter(const graph *g, backend *device, adapter_state state,
                                const peft_adapter *adapter, uint64_t seed, error *err);
status parameters_read_adapter(const graph *g, backend *device, adapter_state state,
                               const peft_adapter *like, peft_adapter *out, error *err);

#endif
