/* Cooperative matrices: what a device offers, and the features that turn them on. Older Vulkan
 * headers lack these extensions, so no other file names them. */
#ifndef VULKORA_VULKAN_MATRIX_UNITS_H
#define VULKORA_VULKAN_MATRIX_UNITS_H

#include "vulkan/traits.h"

/* Fills in the tiers and the matrix shapes. */
void matrix_units_read(VkInstance instance, const VkExtensionProperties *extensions, uint32_t count,
                       gpu_traits *self);

/* vkCreateDevice, with the matrix features added. `extensions` is the request's list, and has
 * room for three more. */
VkResult matrix_units_create_device(const gpu_traits *self, VkDeviceCreateInfo request,
                                    const char **extensions, VkDevice *out);

#endif
