/* An open device, and buffers on it. Several back ends may share one, from one thread. */
#ifndef VULKORA_VULKAN_DEVICE_H
#define VULKORA_VULKAN_DEVICE_H

#include "vulkan/traits.h"

typedef enum {
    FAULT_NONE,
    FAULT_LOST,       /* counts the waits for steps */
    FAULT_ALLOCATION, /* counts allocations */
    FAULT_KERNEL,     /* counts the tuner's checks, and spoils one's kernel */
} fault_kind;

typedef struct {
    gpu_traits traits;
    VkDevice handle;
    VkQueue queue;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout; /* of every kernel */
    buffer pipelines;                 /* see pipelines.c */
    fault_kind fault;
    long fault_countdown;
} gpu;

constexpr int PUSH_BYTES = 128;

/* `index` is as in vulkan_list_devices. */
status gpu_open(int index, gpu **out, error *err);
void gpu_close(gpu *self); /* accepts nullptr */

/* Turns a failure into a message that says what to do about it. */
status gpu_check(const gpu *self, VkResult result, const char *doing, error *err);

/* Counts one event of this kind, and says whether the injected fault strikes it. */
bool gpu_fault_strikes(gpu *self, fault_kind kind);

/* One allocation. Start from {.bytes = ..., .on_host = ...}. */
typedef struct {
    size_t bytes;
    bool on_host;
    VkBuffer handle;
    VkDeviceMemory memory;
    unsigned char *mapped; /* if it is on the host */
} gpu_buffer;

typedef struct {
    const gpu_buffer *buffer;
    size_t offset, bytes;
} gpu_range;

static inline gpu_range range_part(gpu_range whole, size_t offset, size_t bytes)
{
    return (gpu_range){whole.buffer, whole.offset + offset, bytes};
}

status gpu_allocate(gpu *self, gpu_buffer *wanted, error *err);
void gpu_free(gpu *self, gpu_buffer *allocated); /* whatever became of gpu_allocate */

#endif
