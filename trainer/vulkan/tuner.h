/* Finds each problem's kernel: the fastest candidate whose result matches the reference's. */
#ifndef VULKORA_VULKAN_TUNER_H
#define VULKORA_VULKAN_TUNER_H

#include "vulkan/engine.h"

/* Settles every choice, from the cache where it can. Candidates are timed in the program's own
 * memory, whose contents are lost. */
status tuner_settle(engine *self, error *err);

#endif
