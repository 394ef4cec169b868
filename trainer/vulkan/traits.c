#include "vulkan/traits.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/system.h"
#include "shaders/interface.h"
#include "vulkan/matrix_units.h"

#include <stdio.h>
#include <stdlib.h>

bool extension_listed(const VkExtensionProperties *list, uint32_t count, const char *name)
{
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(list[i].extensionName, name) == 0)
            return true;
    return false;
}

/* A family without graphics is preferred, since it leaves a desktop responsive. */
static bool find_queue_family(gpu_traits *self)
{
    VkQueueFamilyProperties families[16];
    uint32_t count = COUNT_OF(families);
    vkGetPhysicalDeviceQueueFamilyProperties(self->handle, &count, families);
    int best = 0;
    for (uint32_t i = 0; i < count; i++) {
        const int merit = 1 + !(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT) +
                          2 * !!families[i].timestampValidBits;
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT && merit > best) {
            best = merit;
            self->queue_family = i;
            self->timestamp_bits = families[i].timestampValidBits;
        }
    }
    return best > 0;
}

/* The bytes of a discrete GPU's largest own heap, or of all heaps for one that shares memory. */
static size_t usable_bytes(const gpu_traits *self, const VkDeviceSize heap_bytes[])
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < self->memory.memoryHeapCount; i++) {
        if (self->info.type != VULKAN_DISCRETE)
            bytes += heap_bytes[i];
        else if (self->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            bytes = MAX(bytes, heap_bytes[i]);
    }
    return bytes;
}

size_t traits_free_bytes(const gpu_traits *self)
{
    size_t bytes = self->info.memory_bytes / 10 * 9;
    if (self->has_budget) {
        VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
        VkPhysicalDeviceMemoryProperties2 memory = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
        vkGetPhysicalDeviceMemoryProperties2(self->handle, &memory);
        for (uint32_t i = 0; i < self->memory.memoryHeapCount; i++)
            budget.heapBudget[i] -= MIN(budget.heapBudget[i], budget.heapUsage[i]);
        bytes = usable_bytes(self, budget.heapBudget);
    }
    if (self->info.type != VULKAN_DISCRETE)
        bytes = MIN(bytes, system_available_bytes());
    return bytes - MIN(bytes / 8, 192 * MIB); /* for the driver's pipelines and command buffers */
}

static void read_subgroup_control(gpu_traits *self)
{
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT control = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT};
    VkPhysicalDeviceFeatures2 features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                          .pNext = &control};
    vkGetPhysicalDeviceFeatures2(self->handle, &features);
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                              .pNext = &sizes};
    vkGetPhysicalDeviceProperties2(self->handle, &properties);

    self->full_subgroups = control.computeFullSubgroups;
    self->pins_subgroups = control.computeFullSubgroups && control.subgroupSizeControl &&
                           sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    if (self->pins_subgroups) {
        self->least_subgroup = (int)sizes.minSubgroupSize;
        self->most_subgroup = (int)sizes.maxSubgroupSize;
        self->subgroups_limit = (int)MIN(sizes.maxComputeWorkgroupSubgroups, 1024);
    }
}

static vulkan_device_type type_of(VkPhysicalDeviceType type)
{
    if (type == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return VULKAN_SOFTWARE;
    return type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || type == VK_PHYSICAL_DEVICE_TYPE_OTHER
               ? VULKAN_INTEGRATED
               : VULKAN_DISCRETE;
}

static bool read_properties(gpu_traits *self)
{
    VkPhysicalDeviceVulkan12Properties v12 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties v11 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &v12};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &v11};
    vkGetPhysicalDeviceProperties2(self->handle, &all);
    const VkPhysicalDeviceLimits *limits = &all.properties.limits;

    snprintf(self->info.name, sizeof self->info.name, "%s", all.properties.deviceName);
    snprintf(self->info.driver, sizeof self->info.driver, "%.100s %.100s", v12.driverName,
             v12.driverInfo);
    self->info.type = type_of(all.properties.deviceType);
    self->driver = v12.driverID;
    self->vendor = all.properties.vendorID;
    memcpy(self->uuid, v11.deviceUUID, sizeof self->uuid);
    self->identity = hash_combine(all.properties.driverVersion, v11.subgroupSize);
    self->identity = hash_bytes(self->identity, self->info.name, strlen(self->info.name));
    self->identity = hash_bytes(self->identity, self->info.driver, strlen(self->info.driver));

    self->timestamp_seconds = limits->timestampPeriod * 1e-9;
    /* Kernels index a binding with 32 bits, and some drivers take them as signed bytes. */
    self->allocation_bytes = MIN(v11.maxMemoryAllocationSize, 2 * GIB);
    self->binding_bytes = MIN(limits->maxStorageBufferRange, self->allocation_bytes);
    self->binding_alignment = MAX(limits->minStorageBufferOffsetAlignment, 16);
    self->shared_bytes = limits->maxComputeSharedMemorySize;
    self->thread_limit =
        (int)MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
    self->group_limit = (int)MIN(limits->maxComputeWorkGroupCount[0], 1 << 30);
    self->subgroup = self->least_subgroup = self->most_subgroup = (int)v11.subgroupSize;
    self->subgroups_limit = self->thread_limit;
    return v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT &&
           limits->maxPerStageDescriptorStorageBuffers >= BINDING_COUNT;
}

static bool read_extensions(VkInstance instance, gpu_traits *self)
{
    uint32_t count = 0;
    vkEnumerateDeviceExtensionProperties(self->handle, nullptr, &count, nullptr);
    VkExtensionProperties *list = calloc(count + 1, sizeof *list);
    if (!list || vkEnumerateDeviceExtensionProperties(self->handle, nullptr, &count, list) < 0)
        count = 0;
    self->has_budget = extension_listed(list, count, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    self->is_portability_subset = extension_listed(list, count, "VK_KHR_portability_subset");
    self->has_statistics =
        getenv("VULKORA_VULKAN_STATISTICS") &&
        extension_listed(list, count, VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
    if (extension_listed(list, count, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
        read_subgroup_control(self);
    self->offers_matrix_units = extension_listed(list, count, "VK_KHR_cooperative_matrix");
    matrix_units_read(instance, list, count, self);
    const bool usable = extension_listed(list, count, VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME);
    free(list);
    return usable;
}

bool traits_read(VkInstance instance, VkPhysicalDevice handle, gpu_traits *out)
{
    VkPhysicalDeviceProperties basics;
    vkGetPhysicalDeviceProperties(handle, &basics);
    *out = (gpu_traits){.handle = handle, .api_version = basics.apiVersion};
    out->info.tiers[VULKAN_TIER_AUTO] = out->info.tiers[VULKAN_TIER_PLAIN] = true;
    if (basics.apiVersion < VK_API_VERSION_1_2 || !read_properties(out) ||
        !find_queue_family(out) || !read_extensions(instance, out))
        return false;

    vkGetPhysicalDeviceMemoryProperties(handle, &out->memory);
    VkDeviceSize sizes[VK_MAX_MEMORY_HEAPS] = {};
    for (uint32_t i = 0; i < out->memory.memoryHeapCount; i++)
        sizes[i] = out->memory.memoryHeaps[i].size;
    out->info.memory_bytes = usable_bytes(out, sizes);
    return true;
}

bool traits_same_gpu(const gpu_traits *a, const gpu_traits *b)
{
    /* One driver may give two cards the same UUID, but it lists each card once. */
    return a->driver != b->driver && memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
}
