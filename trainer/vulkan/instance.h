/* The process's one Vulkan instance, and the devices that it offers. */
#ifndef VULKORA_VULKAN_INSTANCE_H
#define VULKORA_VULKAN_INSTANCE_H

#include "vulkan/traits.h"

/* Fills `out` with the usable devices, best first, and returns how many. They last until the
 * matching instance_release, which follows whatever the count. */
int instance_acquire(gpu_traits out[VULKAN_DEVICE_LIMIT]);
void instance_release(void);

/* For tests: instances made from now on run under the validation layer, or not at all. Its
 * warnings and errors are printed and counted. */
void instance_validate(void);
int instance_validation_messages(void);

#endif
