/* What a physical device can do, as far as it matters here. */
#ifndef VULKORA_VULKAN_TRAITS_H
#define VULKORA_VULKAN_TRAITS_H

#include "vulkan/vulkan_backend.h"

#include <volk.h>

/* An m x k matrix by a k x n one. Zeros mean "not offered". */
typedef struct {
    int m, n, k;
} product_shape;

/* What the matrix units offer for one operand type, with f32 sums. */
typedef struct {
    product_shape fragment;       /* for a subgroup */
    product_shape block_units[2]; /* what a workgroup of 128, or 256, must use multiples of */
} matrix_shapes;

typedef struct {
    vulkan_device_info info;
    VkPhysicalDevice handle;
    VkDriverId driver;
    uint32_t vendor, api_version;
    uint8_t uuid[VK_UUID_SIZE];
    uint64_t identity; /* changes with the model, the driver's version and the subgroup size */

    uint32_t queue_family, timestamp_bits;
    double timestamp_seconds;
    VkPhysicalDeviceMemoryProperties memory;
    size_t binding_bytes, allocation_bytes, binding_alignment, shared_bytes;
    int thread_limit, group_limit;
    int subgroup, least_subgroup, most_subgroup, subgroups_limit;
    bool full_subgroups, pins_subgroups;
    bool has_budget, is_portability_subset;
    bool has_statistics; /* only on request, since they may keep a driver from caching kernels */

    bool offers_matrix_units; /* whether or not this build can use them */
    matrix_shapes f16, bf16;
    int block_dimension_limit;
    bool can_rehearse; /* whether the coopmat2 kernels can run with subgroup scope */
} gpu_traits;

/* Returns whether the device can run the plain tier. */
bool traits_read(VkInstance instance, VkPhysicalDevice handle, gpu_traits *out);

/* Whether two drivers offer the same GPU. */
bool traits_same_gpu(const gpu_traits *a, const gpu_traits *b);

/* The memory that a program could take now. */
size_t traits_free_bytes(const gpu_traits *self);

bool extension_listed(const VkExtensionProperties *list, uint32_t count, const char *name);

#endif
