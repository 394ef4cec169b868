/* Records commands in order, with a barrier only where one depends on another, and submits them in
 * batches that are short enough for a driver's watchdog.
 *
 * The first failure sticks, and turns later calls into nothing; queue_status reports it. */
#ifndef VULKORA_VULKAN_QUEUE_H
#define VULKORA_VULKAN_QUEUE_H

#include "vulkan/pipelines.h"

/* One grid of workgroups. */
typedef struct {
    pipeline_key key;
    gpu_range ranges[BINDING_COUNT]; /* zeroed where the kernel will not use one */
    uint32_t written;                /* a bit for each binding that the kernel could write */
    launch_header header;
    unsigned char arguments[PUSH_BYTES - sizeof(launch_header)];
    size_t groups;
    double flops, bytes;
    double flops_rate, seconds; /* pessimistic estimates */
} launch;

constexpr int BATCH_LIMIT = 256;
constexpr int PENDING_LIMIT = 128;
constexpr int TIMESTAMP_LIMIT = 512;

typedef struct {
    VkCommandBuffer commands;
    VkFence fence;
    uint64_t staging_end;
} batch;

typedef struct {
    gpu_range range;
    bool written;
} pending_access;

/* Start from {.device = ..., .batch_seconds = ...}. Until queue_start, a queue only counts, so the
 * buffers of its commands need not be allocated. */
typedef struct {
    gpu *device;
    double batch_seconds; /* of estimated work in one submission */
    buffer *keys;         /* optional: collects the key of each pipeline that is launched */
    vulkan_counters counters;
    double waited_seconds;
    bool spoils; /* an injected fault: each grid loses its first workgroup */
    status failure;
    error cause;

    pending_access pending[PENDING_LIMIT]; /* since the last barrier */
    int pending_count;

    VkCommandPool pool;
    VkQueryPool timestamps;
    batch batches[BATCH_LIMIT]; /* a ring: those from `retired` to `submitted` are in flight */
    uint64_t retired, submitted;
    bool recording;
    double recorded_seconds;
    VkPipeline bound;

    gpu_range staging; /* a ring in host memory, between the two positions below */
    uint64_t staging_tail, staging_head;
} queue;

status queue_start(queue *self, gpu_range staging, error *err);
void queue_stop(queue *self); /* waits; accepts one that never started */

status queue_status(const queue *self, error *err);
void queue_fail(queue *self, VkResult result, const char *doing);

void queue_launch(queue *self, const launch *work);
void queue_fill(queue *self, gpu_range to, uint32_t value);
/* Into host memory, the copy can be read once queue_wait has covered it. */
void queue_copy(queue *self, gpu_range from, gpu_range to);
void queue_upload(queue *self, const void *data, gpu_range to); /* `data` is free on return */
void queue_download(queue *self, gpu_range from, void *data);   /* waits */

/* Submits what is recorded. The ticket stands for everything queued so far. */
uint64_t queue_submit(queue *self);
void queue_wait(queue *self, uint64_t ticket);

/* Notes the time at which all that came before has ended. Indices count up from 0. */
void queue_timestamp(queue *self, int index);
/* Waits, and gives the seconds from each of the first `count` timestamps to the next. */
void queue_read_intervals(queue *self, int count, double *seconds);

#endif
