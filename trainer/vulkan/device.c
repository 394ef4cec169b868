#include "vulkan/device.h"

#include "base/log.h"
#include "base/numbers.h"
#include "shaders/interface.h"
#include "vulkan/instance.h"
#include "vulkan/matrix_units.h"
#include "vulkan/pipelines.h"

#include <stdio.h>
#include <stdlib.h>

status gpu_check(const gpu *self, VkResult result, const char *doing, error *err)
{
    const char *name = self->traits.info.name;
    switch (result) {
    case VK_SUCCESS:
        return OK;
    case VK_ERROR_DEVICE_LOST:
        return error_set(err, ERR_DEVICE,
                         "the Vulkan device %s was lost while %s: its driver crashed or reset it. "
                         "Checkpoints saved earlier are whole; run again to resume from the last",
                         name, doing);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return error_set(err, ERR_MEMORY,
                         "the Vulkan device %s ran out of memory while %s; close other programs "
                         "that use it, or set device_memory to less than is free",
                         name, doing);
    default:
        return error_set(err, ERR_DEVICE,
                         "the Vulkan device %s failed while %s (VkResult %d); try a newer driver, "
                         "or device: cpu",
                         name, doing, (int)result);
    }
}

static status read_fault(gpu *self, error *err)
{
    static const char *const names[] = {
        [FAULT_LOST] = "lost:", [FAULT_ALLOCATION] = "allocation:", [FAULT_KERNEL] = "kernel:"};
    const char *text = getenv("VULKORA_VULKAN_FAULT");
    if (!text || !*text)
        return OK;
    for (fault_kind kind = FAULT_LOST; kind < COUNT_OF(names); kind++) {
        if (strncmp(text, names[kind], strlen(names[kind])) == 0) {
            self->fault = kind;
            self->fault_countdown = strtol(text + strlen(names[kind]), nullptr, 10);
        }
    }
    if (self->fault_countdown <= 0)
        return error_set(err, ERR_USAGE,
                         "VULKORA_VULKAN_FAULT is '%s'; use lost:N, allocation:N or kernel:N",
                         text);
    return OK;
}

bool gpu_fault_strikes(gpu *self, fault_kind kind)
{
    return self->fault == kind && --self->fault_countdown == 0;
}

static status create_device(gpu *self, error *err)
{
    const gpu_traits *traits = &self->traits;
    const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = traits->queue_family,
                                           .queueCount = 1, .pQueuePriorities = (float[]){0.5f}};
    const char *extensions[8] = {VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME};
    VkDeviceCreateInfo request = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue, .enabledExtensionCount = 1,
                                  .ppEnabledExtensionNames = extensions};
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
        .subgroupSizeControl = traits->pins_subgroups, .computeFullSubgroups = true};
    if (traits->full_subgroups) {
        extensions[request.enabledExtensionCount++] = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
        request.pNext = &subgroups;
    }
    const VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
        .pNext = (void *)request.pNext, .pipelineExecutableInfo = true};
    if (traits->has_statistics) {
        extensions[request.enabledExtensionCount++] =
            VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
        request.pNext = &statistics;
    }
    if (traits->has_budget)
        extensions[request.enabledExtensionCount++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
    if (traits->is_portability_subset)
        extensions[request.enabledExtensionCount++] = "VK_KHR_portability_subset";

    VkDevice created;
    TRY(gpu_check(self, matrix_units_create_device(traits, request, extensions, &created),
                  "starting", err));
    self->handle = created;
    vkGetDeviceQueue(self->handle, traits->queue_family, 0, &self->queue);
    return OK;
}

static status create_layouts(gpu *self, error *err)
{
    VkDescriptorSetLayoutBinding bindings[BINDING_COUNT];
    for (uint32_t i = 0; i < BINDING_COUNT; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
    const VkDescriptorSetLayoutCreateInfo set = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR,
        .bindingCount = BINDING_COUNT, .pBindings = bindings};
    TRY(gpu_check(self, vkCreateDescriptorSetLayout(self->handle, &set, nullptr, &self->set_layout),
                  "starting", err));
    const VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSH_BYTES};
    const VkPipelineLayoutCreateInfo layout = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1,
        .pSetLayouts = &self->set_layout, .pushConstantRangeCount = 1,
        .pPushConstantRanges = &push};
    return gpu_check(self,
                     vkCreatePipelineLayout(self->handle, &layout, nullptr, &self->pipeline_layout),
                     "starting", err);
}

static status choose_device(gpu *self, int index, error *err)
{
    gpu_traits devices[VULKAN_DEVICE_LIMIT];
    const int count = instance_acquire(devices);
    if (count == 0)
        return error_set(err, ERR_DEVICE,
                         "no usable Vulkan device was found; install your GPU's Vulkan driver "
                         "(version 1.2 or later), or use device: cpu");
    if (index < 0 || index >= count)
        return error_set(err, ERR_DEVICE,
                         "there is no Vulkan device %d: the last is vulkan:%d; `vulkora devices` "
                         "lists them",
                         index, count - 1);
    self->traits = devices[index];
    return OK;
}

status gpu_open(int index, gpu **out, error *err)
{
    gpu *self = *out = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening a Vulkan device");
    status st = choose_device(self, index, err);
    if (st == OK)
        st = read_fault(self, err);
    if (st == OK)
        st = create_device(self, err);
    if (st == OK)
        st = create_layouts(self, err);
    if (st != OK) {
        gpu_close(self);
        *out = nullptr;
    }
    return st;
}

void gpu_close(gpu *self)
{
    if (!self)
        return;
    if (self->handle) {
        pipelines_destroy(self);
        vkDestroyPipelineLayout(self->handle, self->pipeline_layout, nullptr);
        vkDestroyDescriptorSetLayout(self->handle, self->set_layout, nullptr);
        vkDestroyDevice(self->handle, nullptr);
    }
    instance_release();
    free(self);
}

/* How well a memory type suits a buffer, from 1 for best; 0 if it will not do. A discrete card
 * never spills to the host, which would be silently slow. */
static int memory_rank(const gpu *self, const gpu_buffer *wanted, VkMemoryPropertyFlags flags)
{
    const VkMemoryPropertyFlags mappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkMemoryPropertyFlags ordinary =
        mappable | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    const bool local = flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const bool discrete = self->traits.info.type == VULKAN_DISCRETE;
    if (flags & ~ordinary)
        return 0;
    if (!wanted->on_host)
        return local ? 1 + !!(flags & mappable) : discrete ? 0 : 3;
    if ((flags & mappable) != mappable)
        return 0;
    return local && discrete ? 3 : flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT ? 1 : 2;
}

static VkResult allocate_memory(gpu *self, gpu_buffer *wanted)
{
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(self->handle, wanted->handle, &needs);
    const VkPhysicalDeviceMemoryProperties *memory = &self->traits.memory;
    if (gpu_fault_strikes(self, FAULT_ALLOCATION))
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    for (int rank = 1; rank <= 3; rank++) {
        for (uint32_t i = 0; i < memory->memoryTypeCount; i++) {
            const VkMemoryType type = memory->memoryTypes[i];
            const VkMemoryAllocateInfo request = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                                  .allocationSize = needs.size,
                                                  .memoryTypeIndex = i};
            VkDeviceMemory allocated;
            if (needs.memoryTypeBits >> i & 1 &&
                memory_rank(self, wanted, type.propertyFlags) == rank &&
                needs.size <= memory->memoryHeaps[type.heapIndex].size &&
                vkAllocateMemory(self->handle, &request, nullptr, &allocated) == VK_SUCCESS) {
                wanted->memory = allocated;
                return vkBindBufferMemory(self->handle, wanted->handle, allocated, 0);
            }
        }
    }
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

status gpu_allocate(gpu *self, gpu_buffer *wanted, error *err)
{
    char doing[64];
    snprintf(doing, sizeof doing, "allocating %s", format_bytes(wanted->bytes).text);
    const VkBufferCreateInfo request = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = wanted->bytes,
                                        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                 VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer created;
    TRY(gpu_check(self, vkCreateBuffer(self->handle, &request, nullptr, &created), doing, err));
    wanted->handle = created;
    TRY(gpu_check(self, allocate_memory(self, wanted), doing, err));
    void *mapped = nullptr;
    if (wanted->on_host)
        TRY(gpu_check(self, vkMapMemory(self->handle, wanted->memory, 0, VK_WHOLE_SIZE, 0, &mapped),
                      doing, err));
    wanted->mapped = mapped;
    return OK;
}

void gpu_free(gpu *self, gpu_buffer *allocated)
{
    if (allocated->handle) {
        vkDestroyBuffer(self->handle, allocated->handle, nullptr);
        vkFreeMemory(self->handle, allocated->memory, nullptr);
    }
    *allocated = (gpu_buffer){};
}
