#include "model/model_fixture.h"

#include "base/numbers.h"
#include "reference/reference_backend.h"
#include "support/support.h"

#include <stdlib.h>

static const void *expected_bytes(model_fixture *self, const char *name)
{
    const stored_tensor *stored = safetensors_find(self->expected, name);
    assert_non_null(stored);
    return arena_copy_text(&self->pool, stored->data, stored->bytes);
}

const float *fixture_expected(model_fixture *self, const char *name)
{
    return expected_bytes(self, name);
}

void fixture_use_examples(model_fixture *self, int count, int length, bool share_prefixes)
{
    token_example cut[FIXTURE_EXAMPLES];
    for (int i = 0; i < count; i++) {
        cut[i] = self->examples[i];
        cut[i].length = MIN(cut[i].length, length);
    }
    dataset_close(self->data);
    self->settings = (data_settings){.micro_batch_size = count,
                                     .gradient_accumulation_steps = 1,
                                     .share_prefixes = share_prefixes};
    const dataset_request request = {.settings = &self->settings,
                                     .vocabulary_size = self->shape.vocabulary};
    assert_ok(dataset_from_tokens(&request, cut, count, &self->data, &test_error));
    self->problem.source = dataset_batches(self->data, SET_TRAIN);
}

model_fixture *fixture_open(int index)
{
    static const char *const names[FIXTURE_COUNT] = {"llama", "qwen2", "qwen3"};
    model_fixture *self = calloc(1, sizeof *self);
    self->name = names[index];
    const char *folder = arena_format(&self->pool, FIXTURES "/models/%s", self->name);
    const store_options options = {&self->source,
                                   .rounding = index != 1 ? BASE_NF4 : BASE_AS_STORED};
    assert_ok(model_source_open(folder, nullptr, &self->source, &self->shape, &test_error));
    assert_ok(weight_store_open(&self->shape, &options, &self->weights, &test_error));
    assert_ok(
        peft_read(arena_format(&self->pool, "%s/adapter", folder), &self->adapter, &test_error));
    assert_ok(safetensors_open(arena_format(&self->pool, "%s/expected.safetensors", folder),
                               &self->expected, &test_error));

    const int32_t *ids = expected_bytes(self, "input_ids"),
                  *labels = expected_bytes(self, "labels");
    const int32_t *lengths = expected_bytes(self, "lengths");
    const size_t stride = safetensors_find(self->expected, "input_ids")->shape[1];
    for (size_t i = 0; i < FIXTURE_EXAMPLES; i++)
        self->examples[i] = (token_example){lengths[i], ids + i * stride, labels + i * stride};
    self->problem.spec = (model_spec){self->weights, &self->adapter, .moments = true};
    self->problem.plan = (pass_plan){.pass_rows = 160, .head_rows = 64};
    fixture_use_examples(self, FIXTURE_EXAMPLES, INT32_MAX, true);
    return self;
}

void fixture_close(model_fixture *self)
{
    dataset_close(self->data);
    safetensors_close(self->expected);
    peft_free(&self->adapter);
    weight_store_close(self->weights);
    arena_free(&self->pool);
    free(self);
}

backend *open_reference(const void *)
{
    backend *device;
    assert_ok(reference_backend_open(&device, &test_error));
    return device;
}
