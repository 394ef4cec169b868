/* Builds a launch: start it, bind what the kernel uses, and finish it. */
#ifndef VULKORA_VULKAN_LAUNCH_H
#define VULKORA_VULKAN_LAUNCH_H

#include "vulkan/record.h"

/* Workgroup sizes for the kernels that are not tuned. Every device allows the first. */
constexpr int NARROW_THREADS = 128;
constexpr int WIDE_THREADS = 256;

/* With `threads` invocations in a workgroup, or as many as the device allows. */
launch launch_plain(const recorder *r, const char *kernel, int mode, int threads);
launch launch_candidate(const gpu_target *target, const char *kernel, int mode, const candidate *c);
launch launch_chosen(const recorder *r, const char *kernel, const choice *chosen);

static inline size_t launch_threads(const launch *work)
{
    return work->key.constants[ID_THREADS];
}

/* `access` is ACCESS_READ, or ACCESS_WRITE for whatever the kernel could write. Absent views are
 * left out. A view brings its scale. */
void bind_range(launch *work, int binding, gpu_range range, int access);
void bind_view(const recorder *r, launch *work, int binding, view v, int access);
/* Binds the rows of the recorder's window. */
void bind_rows(const recorder *r, launch *work, int binding, view v, int access);
/* As bind_rows, for writing, with the tensor's peak at `peak_binding`. */
void bind_output(const recorder *r, launch *work, int binding, view v, int peak_binding);
/* Gives a binding the scale of the op's own slot, whose peak goes to `peak_binding`. */
void bind_op_scale(const recorder *r, launch *work, int binding, int peak_binding);

/* How many parts to cut the depth of a product into, for `tiles` tiles and `pieces` launches. */
int split_count(const recorder *r, const choice *chosen, size_t tiles, int depth, int pieces);
/* Where a product has several parts, binds the memory for their sums. */
void bind_partials(const recorder *r, launch *work, size_t tiles, int parts);

lora_arguments lora_arguments_of(const lora_group *lora);

/* Queues the launch. */
void launch_finish(recorder *r, launch *work, size_t groups, const void *arguments, size_t size);

view in_window(view v, row_window window);

#endif
