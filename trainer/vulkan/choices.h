/* The kernel that each op of a program uses, and that list as JSON, for the tuner's cache and for
 * checkpoints. */
#ifndef VULKORA_VULKAN_CHOICES_H
#define VULKORA_VULKAN_CHOICES_H

#include "base/json.h"
#include "vulkan/candidates.h"

typedef struct {
    problem task;
    int first_op; /* that has this problem */
    candidate kernel;
    int fill;          /* a product's depth is split until it has about this many workgroups */
    double flops_rate; /* as timed, or 0 */
    bool settled;      /* the kernel has passed its check on this device */
} choice;

constexpr int USUAL_FILL = 256; /* about two for each core of a large GPU */
constexpr int FILL_LIMIT = 2048;

typedef struct {
    choice *list;
    int count;
    int (*of_op)[PROBLEMS_PER_OP]; /* indices into the list */
    arena pool;
} choice_table;

/* Takes each problem's likeliest candidate, unchecked. Free the result whatever the status. */
status choices_start(const program *code, const gpu_target *target, const layout *memory,
                     choice_table *out, error *err);
void choices_free(choice_table *self);

/* Changes with the device, its driver, the shaders and the settings: choices hold for one only. */
uint64_t choices_context(const gpu_target *target);

/* Sets a member of `object` for each choice; false if memory runs out. */
bool choices_write(const choice_table *self, json_t *object);
/* Settles the choices for which `object` names one of the candidates. */
void choices_read(choice_table *self, const gpu_target *target, const json_t *object);

void choices_describe(const choice_table *self, buffer *out);

#endif
