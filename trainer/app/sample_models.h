/* Model shapes for checks and benchmarks that are given no model. */
#ifndef VULKORA_APP_SAMPLE_MODELS_H
#define VULKORA_APP_SAMPLE_MODELS_H

#include "model/architecture.h"

typedef enum {
    SAMPLE_TINY,  /* small enough to move each adapter value in turn */
    SAMPLE_SMALL, /* a few tiles in each direction, and none of them whole */
    SAMPLE_SMOLLM2_135M,
    SAMPLE_QWEN3_0_6B,
    SAMPLE_QWEN3_1_7B,
    SAMPLE_QWEN3_8B,
} sample_model;

const char *sample_model_name(sample_model which);

/* The model's widths, with `layers` layers. */
status sample_model_shape(sample_model which, int layers, architecture *out, error *err);

#endif
