/* adapter_config.json: which settings are plain LoRA, and what they mean for one module. */
#ifndef VULKORA_FORMATS_PEFT_CONFIG_H
#define VULKORA_FORMATS_PEFT_CONFIG_H

#include "formats/peft.h"

#include <jansson.h>

/* Fills the adapter's settings, and refuses those that would change the mathematics. */
status peft_config_read(json_t *config, peft_adapter *adapter, error *err);

/* Sets the module's scale, having checked its rank against the config's. */
status peft_config_resolve(json_t *config, const peft_adapter *adapter, peft_module *module,
                           error *err);

/* nullptr when memory runs out or a name is not UTF-8. */
json_t *peft_config_describe(const peft_adapter *adapter);

#endif
