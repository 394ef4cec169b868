/* One list of op cases for every back end, each compared with the reference. */
#ifndef VULKORA_TESTS_OP_CASES_H
#define VULKORA_TESTS_OP_CASES_H

#include "ops/backend.h"

typedef struct {
    backend *(*open)(const void *context); /* a new back end for each call; the checks close it */
    const void *context;
    double bound; /* on each output's relative L2 error */
    bool serving; /* runs the forward ops and cached attention, in place of the training ops */
} backend_under_test;

typedef enum {
    CASES_LINEAR,
    CASES_LORA,
    CASES_NORM_AND_ROPE,
    CASES_ATTENTION,
    CASES_STEP,  /* gather, loss, sums and the optimizer */
    CASES_RANGE, /* activations beyond f16's range, and very small gradients */
    CASE_FAMILY_COUNT
} case_family;

/* Runs a family of cases as one program, and fails the running test on any difference. */
void check_ops(const backend_under_test *tested, case_family family);

/* The head's gradient: one large term, then many that are each too small to move it. */
void check_long_sum(const backend_under_test *tested);

/* Multiplies the identity by every format but NF4. Rounding inputs to 8 bits leaves it as it is, so
 * any error is the weights' own. */
void check_stored_weights(const backend_under_test *tested);

#endif
