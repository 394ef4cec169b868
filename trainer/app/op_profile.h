/* The time and the work of a training step's ops, with those of one kind and shape added up. */
#ifndef VULKORA_APP_OP_PROFILE_H
#define VULKORA_APP_OP_PROFILE_H

#include "model/model.h"
#include "vulkan/vulkan_backend.h"

/* Runs the model's last training pass and its update again, `repeats` times, so the model must have
 * taken a step. Gives a list, slowest first, of {op, shape, count, seconds, share,
 * tflops_per_second, gigabytes_per_second}, where `seconds` is for all `count` of them. */
status op_profile_measure(model *net, int example_rows, int repeats, json_t **out, error *err);

/* As a table. With `peaks`, each rate is also given as a share of the device's. */
void op_profile_print(const json_t *profile, const vulkan_peaks *peaks);

#endif
