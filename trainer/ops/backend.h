/* What runs a program. A back end serves one program in its life, from one thread:
 *
 *   prepare; load_weight for each weight; then, for each step: write and run for each pass,
 *   submit, wait.
 *
 * Writes and runs take effect in the order of the calls. After prepare, nothing allocates. */
#ifndef VULKORA_OPS_BACKEND_H
#define VULKORA_OPS_BACKEND_H

#include "ops/program.h"

typedef struct {
    size_t device_bytes; /* all that prepare and load_weight keep on the device */
    size_t host_bytes;   /* offloaded tensors and staging, where the device is not the host */
} memory_use;

/* What the planner needs to know. */
typedef struct {
    size_t memory_bytes; /* free for a program */
    size_t tensor_bytes; /* the largest tensor that can exist; weights have no limit */
    size_t logits_bytes; /* how many bytes of logits to make at once */
    int pass_rows;       /* larger passes gain no speed */
    bool can_offload;    /* whether TENSOR_OFFLOADED saves device memory */
    /* From this hidden size on, it wants what a backward pass needs kept by stash_op; 0: never. */
    int stash_width;
} backend_limits;

constexpr int TOTALS_LIMIT = 4;

typedef struct backend backend;

typedef struct {
    /* What prepare would take for this valid program. Allocates nothing that lasts. */
    status (*measure)(backend *self, const program *code, memory_use *out, error *err);
    /* The program is valid and outlives the back end. Only its row counts and update rules change
     * from here on. */
    status (*prepare)(backend *self, const program *code, error *err);
    /* Copies the matrix, in any layout; the caller may free it on return. */
    status (*load_weight)(backend *self, int weight, const weight_matrix *matrix, error *err);

    /* Copy a view of a persistent tensor from or to a dense host array of the view's type, or of
     * f32 for TYPE_F16. `data` is free again on return. A read waits for all that was queued. */
    status (*write)(backend *self, view to, const void *data, error *err);
    status (*read)(backend *self, view from, void *data, error *err);

    /* Queues the ops, as they are now. */
    status (*run)(backend *self, op_range ops, error *err);

    /* Ends a step, and takes a copy of `totals`: a precise view [1, up to TOTALS_LIMIT]. */
    status (*submit)(backend *self, view totals, error *err);
    /* Waits for the last submit, not for what was queued after it, and returns the copy.
     * `*repeat` means that 16-bit values left their range: the step's update did nothing, the
     * back end has changed its scales, and the step and all queued since must be queued again. */
    status (*wait)(backend *self, double totals[TOTALS_LIMIT], bool *repeat, error *err);

    /* Runs the ops now, and adds the time of each to seconds[its index in the program]. */
    status (*profile)(backend *self, op_range ops, double *seconds, error *err);

    /* Optional: the kernel choices and scales that a checkpoint needs for the same bytes. Saved
     * after a wait with nothing queued; restored after prepare, where they still apply. */
    status (*save_state)(backend *self, buffer *out, error *err);
    status (*restore_state)(backend *self, const void *state, size_t size, error *err);

    void (*close)(backend *self);
} backend_calls;

/* The first member of each back end's own struct. */
struct backend {
    const backend_calls *calls;
    char description[320]; /* for the user: the device and its kernels */
    precision_policy policy;
    backend_limits limits;
    bool asynchronous; /* whether run returns before the work is done */
};

/* write and read for views of any float type. These allocate only for TYPE_F64. */
status backend_write_floats(backend *self, view to, const float *values, error *err);
status backend_read_floats(backend *self, view from, float *values, error *err);

/* Accepts nullptr. */
void backend_close(backend *self);

#endif
