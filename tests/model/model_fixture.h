/* A tiny model from fixtures/models, with its adapter, its examples and what PEFT computed. */
#ifndef VULKORA_TESTS_MODEL_FIXTURE_H
#define VULKORA_TESTS_MODEL_FIXTURE_H

#include "datasets/dataset.h"
#include "formats/safetensors.h"
#include "train/gradcheck.h"

constexpr int FIXTURE_COUNT = 3;
constexpr int FIXTURE_EXAMPLES = 4;

typedef struct {
    const char *name;
    model_source source;
    architecture shape;
    weight_store *weights;
    peft_adapter adapter;
    safetensors *expected;
    token_example examples[FIXTURE_EXAMPLES];
    data_settings settings;
    dataset *data;
    gradient_problem problem; /* one step of all the examples, in one pass, sharing prefixes */
    arena pool;
} model_fixture;

/* 0 is Llama, 1 Qwen2 and 2 Qwen3. */
model_fixture *fixture_open(int index);
void fixture_close(model_fixture *self);

/* Makes the problem's batches again, of the first `count` examples, each cut to `length`. */
void fixture_use_examples(model_fixture *self, int count, int length, bool share_prefixes);

/* A tensor of expected.safetensors. */
const float *fixture_expected(model_fixture *self, const char *name);

backend *open_reference(const void *unused);

#endif
