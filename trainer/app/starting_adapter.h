/* The adapter that a run starts from: a new one, or the one in lora_model_dir. */
#ifndef VULKORA_APP_STARTING_ADAPTER_H
#define VULKORA_APP_STARTING_ADAPTER_H

#include "model/adapter.h"
#include "train/config.h"

/* As in Axolotl, a saved adapter keeps its own rank, scale and modules. The config is changed to
 * match, with a warning for each setting that disagreed. Free `out` whatever the status. */
status starting_adapter(train_config *config, const architecture *shape, peft_adapter *out,
                        error *err);

#endif
