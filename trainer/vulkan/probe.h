/* The tuner's check: a small copy of a problem, with edges and every feature that the problem has,
 * whose result the reference back end supplies. */
#ifndef VULKORA_VULKAN_PROBE_H
#define VULKORA_VULKAN_PROBE_H

#include "vulkan/engine.h"

typedef struct probe probe;

/* Shares the device and the settings of `parent`. Close the result whatever the status. */
status probe_open(const engine *parent, const problem *task, probe **out, error *err);
void probe_close(probe *self);

/* Runs a kernel, whole and with its depth split, and gives its outputs' worst relative error, which
 * may be NaN. */
status probe_check(probe *self, const candidate *kernel, double *worst, error *err);

/* Builds the small copy, which is the last op; any before it make its inputs. */
void probe_build(const gpu_target *target, const problem *task, program *code);

#endif
