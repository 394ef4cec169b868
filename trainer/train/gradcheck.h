/* Checks of gradients: a back end's against the reference's, and those against differences. */
#ifndef VULKORA_TRAIN_GRADCHECK_H
#define VULKORA_TRAIN_GRADCHECK_H

#include "train/step.h"

/* The bounds on each tensor's relative L2 error. */
constexpr double BOUND_DIFFERENCES = 1e-6;
constexpr double BOUND_F32 = 1e-4;
constexpr double BOUND_MIXED = 1e-2;

typedef struct {
    model_spec spec; /* its adapter holds values */
    pass_plan plan;
    batch_source *source; /* the gradient is that of its first step */
} gradient_problem;

typedef struct {
    double loss;
    peft_adapter gradient; /* free with peft_free */
} gradient_result;

typedef struct {
    double error; /* NaN if any tensor's is */
    char tensor[192];
} worst_tensor;

/* Gives values to an adapter that has none. B is not zero, or A's gradient would be. */
status adapter_randomize(peft_adapter *adapter, uint64_t seed, error *err);

/* These two take over the back end, even when they fail. */
status gradient_compute(const gradient_problem *problem, backend *device, gradient_result *out,
                        error *err);
/* Moves every value of the adapter both ways, so it suits tiny models only. It needs f64. */
status gradient_check_differences(const gradient_problem *problem, backend *reference,
                                  worst_tensor *out, error *err);

/* Over the loss, and each module's A and B. */
worst_tensor gradient_compare(const gradient_result *got, const gradient_result *want);

#endif
