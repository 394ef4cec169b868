#include "vulkan/queue.h"

#include "base/numbers.h"
#include "base/system.h"

#include <math.h>

status queue_status(const queue *self, error *err)
{
    if (self->failure != OK)
        *err = self->cause;
    return self->failure;
}

void queue_fail(queue *self, VkResult result, const char *doing)
{
    if (self->failure == OK)
        self->failure = gpu_check(self->device, result, doing, &self->cause);
}

status queue_start(queue *self, gpu_range staging, error *err)
{
    const gpu *device = self->device;
    self->staging = staging;
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = device->traits.queue_family};
    TRY(gpu_check(device, vkCreateCommandPool(device->handle, &pool, nullptr, &self->pool),
                  "starting", err));
    const VkQueryPoolCreateInfo queries = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                           .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                           .queryCount = TIMESTAMP_LIMIT};
    queue_fail(self, vkCreateQueryPool(device->handle, &queries, nullptr, &self->timestamps),
               "starting");
    const VkCommandBufferAllocateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                  .commandPool = self->pool,
                                                  .commandBufferCount = 1};
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (batch *next = self->batches; next < self->batches + BATCH_LIMIT; next++) {
        queue_fail(self, vkAllocateCommandBuffers(device->handle, &commands, &next->commands),
                   "starting");
        queue_fail(self, vkCreateFence(device->handle, &fence, nullptr, &next->fence), "starting");
    }
    return queue_status(self, err);
}

void queue_stop(queue *self)
{
    if (!self->pool)
        return;
    VkDevice device = self->device->handle;
    vkQueueWaitIdle(self->device->queue);
    for (int i = 0; i < BATCH_LIMIT; i++)
        vkDestroyFence(device, self->batches[i].fence, nullptr);
    vkDestroyQueryPool(device, self->timestamps, nullptr);
    vkDestroyCommandPool(device, self->pool, nullptr);
    self->pool = VK_NULL_HANDLE;
}

void queue_wait(queue *self, uint64_t ticket)
{
    VkDevice device = self->device->handle;
    const double start = clock_seconds();
    bool blocked = false;
    for (; self->retired < ticket && self->failure == OK; self->retired++) {
        const batch *oldest = &self->batches[self->retired % BATCH_LIMIT];
        blocked |= vkGetFenceStatus(device, oldest->fence) == VK_NOT_READY;
        queue_fail(self, vkWaitForFences(device, 1, &oldest->fence, true, UINT64_MAX), "working");
        if (self->failure == OK)
            queue_fail(self, vkResetFences(device, 1, &oldest->fence), "working");
        self->staging_tail = oldest->staging_end;
    }
    self->counters.host_waits += blocked;
    self->waited_seconds += clock_seconds() - start;
}

uint64_t queue_submit(queue *self)
{
    if (!self->recording || self->failure != OK)
        return self->submitted;
    batch *current = &self->batches[self->submitted++ % BATCH_LIMIT];
    current->staging_end = self->staging_head;
    const VkSubmitInfo work = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &current->commands};
    queue_fail(self, vkEndCommandBuffer(current->commands), "recording");
    if (self->failure == OK)
        queue_fail(self, vkQueueSubmit(self->device->queue, 1, &work, current->fence), "working");
    self->counters.submissions++;
    self->recording = false;
    self->recorded_seconds = 0;
    return self->submitted;
}

/* The command buffer to record into, or nullptr if nothing is to be recorded. */
static VkCommandBuffer current_commands(queue *self)
{
    if (!self->pool || self->failure != OK)
        return nullptr;
    VkCommandBuffer commands = self->batches[self->submitted % BATCH_LIMIT].commands;
    if (self->recording)
        return commands;
    if (self->submitted - self->retired == BATCH_LIMIT)
        queue_wait(self, self->retired + 1);
    const VkCommandBufferBeginInfo once = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    if (self->failure == OK)
        queue_fail(self, vkBeginCommandBuffer(commands, &once), "recording");
    self->recording = true;
    self->bound = VK_NULL_HANDLE;
    return self->failure == OK ? commands : nullptr;
}

static void barrier(queue *self, bool for_host)
{
    const VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    const VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = writes,
                                    .dstAccessMask = writes | VK_ACCESS_SHADER_READ_BIT |
                                                     VK_ACCESS_TRANSFER_READ_BIT |
                                                     (for_host ? VK_ACCESS_HOST_READ_BIT : 0)};
    VkCommandBuffer commands = current_commands(self);
    if (commands)
        vkCmdPipelineBarrier(commands, stages, stages | (for_host ? VK_PIPELINE_STAGE_HOST_BIT : 0),
                             0, 1, &memory, 0, nullptr, 0, nullptr);
    self->counters.barriers++;
    self->pending_count = 0;
}

static bool conflicts(const queue *self, gpu_range range, bool written)
{
    for (const pending_access *other = self->pending; other < self->pending + self->pending_count;
         other++)
        if ((written || other->written) && other->range.buffer == range.buffer &&
            other->range.offset < range.offset + range.bytes &&
            range.offset < other->range.offset + other->range.bytes)
            return true;
    return false;
}

/* Makes way for a command that takes about `seconds` and uses these ranges. */
static VkCommandBuffer begin_command(queue *self, const gpu_range *ranges, int count,
                                     uint32_t written, double seconds)
{
    if (self->recorded_seconds > 0 && self->recorded_seconds + seconds > self->batch_seconds)
        queue_submit(self);
    self->recorded_seconds += seconds;

    bool depends = self->pending_count + count > PENDING_LIMIT;
    for (int i = 0; i < count && !depends; i++)
        depends = ranges[i].bytes > 0 && conflicts(self, ranges[i], written >> i & 1);
    if (depends)
        barrier(self, false);
    for (int i = 0; i < count; i++)
        if (ranges[i].bytes > 0)
            self->pending[self->pending_count++] = (pending_access){ranges[i], written >> i & 1};
    return current_commands(self);
}

static void dispatch(queue *self, const launch *work, VkPipeline pipeline, size_t first,
                     size_t groups)
{
    const double share = (double)groups / (double)work->groups;
    VkCommandBuffer commands =
        begin_command(self, work->ranges, BINDING_COUNT, work->written, work->seconds * share);
    self->counters.dispatches++;
    if (!commands)
        return;

    /* Unused bindings repeat one that is written anyway, so they add no dependency. */
    int spare = 0;
    while (!(work->written >> spare & 1))
        spare++;
    VkDescriptorBufferInfo buffers[BINDING_COUNT];
    VkWriteDescriptorSet writes[BINDING_COUNT];
    for (uint32_t i = 0; i < BINDING_COUNT; i++) {
        const gpu_range range = work->ranges[i].bytes > 0 ? work->ranges[i] : work->ranges[spare];
        buffers[i] = (VkDescriptorBufferInfo){range.buffer->handle, range.offset, range.bytes};
        writes[i] = (VkWriteDescriptorSet){
            VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstBinding = i, .descriptorCount = 1,
            .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .pBufferInfo = &buffers[i]};
    }
    unsigned char push[PUSH_BYTES];
    launch_header header = work->header;
    header.first_group = (word)first;
    memcpy(push, &header, sizeof header);
    memcpy(push + sizeof header, work->arguments, sizeof work->arguments);

    VkPipelineLayout layout = self->device->pipeline_layout;
    if (self->bound != pipeline)
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, self->bound = pipeline);
    vkCmdPushDescriptorSetKHR(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, BINDING_COUNT,
                              writes);
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof push, push);
    vkCmdDispatch(commands, (uint32_t)groups, 1, 1);
}

void queue_launch(queue *self, const launch *work)
{
    VkPipeline pipeline = VK_NULL_HANDLE;
    for (int i = 0; i < BINDING_COUNT && self->pool && self->failure == OK; i++)
        if (work->ranges[i].bytes > self->device->traits.binding_bytes)
            self->failure =
                error_set(&self->cause, ERR_UNSUPPORTED,
                          "the Vulkan device %s cannot bind all that the kernel %s needs at once; "
                          "lower lora_r or sequence_len",
                          self->device->traits.info.name, work->key.kernel);
    if (self->keys)
        pipelines_list(self->keys, &work->key);
    if (self->pool && self->failure == OK)
        self->failure = pipeline_find(self->device, &work->key, &pipeline, &self->cause);
    if (self->failure != OK)
        return;
    self->counters.flops += work->flops;
    self->counters.bytes += work->bytes;

    const double slices = self->pool ? ceil(work->seconds / self->batch_seconds) : 1;
    const size_t even_share = (size_t)ceil((double)work->groups / MAX(slices, 1));
    const size_t step = MIN(even_share, (size_t)self->device->traits.group_limit);
    for (size_t first = self->spoils && work->flops > 0; first < work->groups; first += step)
        dispatch(self, work, pipeline, first, MIN(step, work->groups - first));
}

/* For transfers: slower than any memory or bus that a GPU has. */
static double transfer_seconds(size_t bytes)
{
    return (double)bytes / 1e9;
}

void queue_fill(queue *self, gpu_range to, uint32_t value)
{
    VkCommandBuffer commands = begin_command(self, &to, 1, 1, transfer_seconds(to.bytes));
    if (commands)
        vkCmdFillBuffer(commands, to.buffer->handle, to.offset, to.bytes, value);
}

void queue_copy(queue *self, gpu_range from, gpu_range to)
{
    VkCommandBuffer commands =
        begin_command(self, (gpu_range[]){from, to}, 2, 2, transfer_seconds(to.bytes));
    if (commands)
        vkCmdCopyBuffer(commands, from.buffer->handle, to.buffer->handle, 1,
                        &(VkBufferCopy){from.offset, to.offset, to.bytes});
    if (to.buffer->on_host)
        barrier(self, true);
}

/* Takes up to `bytes` of the staging ring. It belongs to the batch that is being recorded. */
static gpu_range take_staging(queue *self, size_t bytes)
{
    const size_t size = self->staging.bytes, offset = self->staging_head % size;
    bytes = MIN(bytes, MIN(size / 4, size - offset));
    const uint64_t end = self->staging_head + ROUND_UP(bytes, 64);
    while (end - self->staging_tail > size && self->failure == OK) {
        if (self->retired == self->submitted)
            queue_submit(self);
        queue_wait(self, self->retired + 1);
    }
    return range_part(self->staging, offset, bytes);
}

static void copy_through_staging(queue *self, gpu_range from, gpu_range to)
{
    queue_copy(self, from, to);
    self->staging_head += ROUND_UP(to.bytes, 64); /* only now: the copy may have begun a batch */
}

void queue_upload(queue *self, const void *data, gpu_range to)
{
    for (size_t done = 0; done < to.bytes;) {
        const gpu_range staged = take_staging(self, to.bytes - done);
        if (self->failure != OK)
            return;
        memcpy(staged.buffer->mapped + staged.offset, (const char *)data + done, staged.bytes);
        copy_through_staging(self, staged, range_part(to, done, staged.bytes));
        done += staged.bytes;
    }
}

void queue_download(queue *self, gpu_range from, void *data)
{
    for (size_t done = 0; done < from.bytes;) {
        const gpu_range staged = take_staging(self, from.bytes - done);
        copy_through_staging(self, range_part(from, done, staged.bytes), staged);
        queue_wait(self, queue_submit(self));
        if (self->failure != OK)
            return;
        memcpy((char *)data + done, staged.buffer->mapped + staged.offset, staged.bytes);
        done += staged.bytes;
    }
}

void queue_timestamp(queue *self, int index)
{
    if (self->device->traits.timestamp_bits == 0)
        queue_fail(self, VK_ERROR_FEATURE_NOT_PRESENT, "taking a timestamp");
    barrier(self, false);
    VkCommandBuffer commands = current_commands(self);
    if (commands && index == 0)
        vkCmdResetQueryPool(commands, self->timestamps, 0, TIMESTAMP_LIMIT);
    if (commands)
        vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self->timestamps,
                            (uint32_t)index);
}

void queue_read_intervals(queue *self, int count, double *seconds)
{
    uint64_t ticks[TIMESTAMP_LIMIT] = {};
    queue_wait(self, queue_submit(self));
    if (self->failure == OK)
        queue_fail(self,
                   vkGetQueryPoolResults(self->device->handle, self->timestamps, 0,
                                         (uint32_t)count + 1, sizeof ticks, ticks, sizeof *ticks,
                                         VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                   "reading timestamps");
    const gpu_traits *traits = &self->device->traits;
    const uint64_t mask = UINT64_MAX >> (64 - MAX(traits->timestamp_bits, 1));
    for (int i = 0; i < count; i++)
        seconds[i] = (double)((ticks[i + 1] - ticks[i]) & mask) * traits->timestamp_seconds;
}
