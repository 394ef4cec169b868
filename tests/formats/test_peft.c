#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "formats/peft.h"
#include "formats/safetensors.h"
#include "support/support.h"

#include <math.h>

#define Q_PATH "model.layers.0.self_attn.q_proj"
#define V_PATH "model.layers.10.self_attn.v_proj"

static const float A[] = {1, 2, 3, 4, 5, 6}, B[] = {-1, -2, -3, -4, -5, -6, -7, -8};
static const char *const TARGETS[] = {"q_proj", "v_proj"};
static const peft_module MODULES[] = {
    {.path = V_PATH, .rank = 2, .in = 3, .out = 1, .a = A, .b = B},
    {.path = Q_PATH, .rank = 2, .in = 3, .out = 4, .a = A, .b = B},
};
static const peft_adapter SAMPLE = {
    .base_model = "owner/model",
    .rank = 2,
    .alpha = 6,
    .dropout = 0.05,
    .targets = TARGETS,
    .target_count = 2,
    .modules = MODULES,
    .module_count = 2,
};

/* Writes the sample, with these members in its config besides the type. */
static const char *sample_with(const char *settings)
{
    const char *folder = scratch_path("adapter");
    assert_ok(peft_write(folder, &SAMPLE, &test_error));
    char text[512];
    snprintf(text, sizeof text, "{\"peft_type\": \"LORA\", \"r\": 2, %s}", settings);
    scratch_file("adapter/" PEFT_CONFIG_FILE, text);
    return folder;
}

static const char *sample_of(const stored_tensor *tensors, size_t count)
{
    const char *folder = sample_with("\"lora_alpha\": 2");
    assert_ok(safetensors_write(scratch_path("adapter/" PEFT_WEIGHTS_FILE), tensors, count, nullptr,
                                0, &test_error));
    return folder;
}

static void assert_unreadable(const char *folder, const char *words)
{
    peft_adapter adapter;
    assert_refused(peft_read(folder, &adapter, &test_error), words);
    assert_int_equal(adapter.module_count, 0);
}

static void an_adapter_survives_a_round_trip(void **)
{
    const char *folder = scratch_path("new/run");
    assert_ok(peft_write(folder, &SAMPLE, &test_error));
    peft_adapter adapter;
    assert_ok(peft_read(folder, &adapter, &test_error));
    assert_string_equal(adapter.base_model, "owner/model");
    assert_null(adapter.revision);
    assert_near(adapter.dropout, 0.05, 0);
    assert_int_equal(adapter.target_count, 2);
    assert_string_equal(adapter.targets[1], "v_proj");
    assert_int_equal(adapter.module_count, 2);
    const peft_module *q = peft_find(&adapter, Q_PATH);
    assert_true(q->rank == 2 && q->in == 3 && q->out == 4);
    assert_near(q->scale, 3, 0);
    assert_memory_equal(q->a, A, sizeof A);
    assert_memory_equal(q->b, B, sizeof B);
    assert_null(peft_find(&adapter, "lm_head"));
    peft_free(&adapter);

    json_t *config;
    assert_ok(json_read_object(scratch_path("new/run/" PEFT_CONFIG_FILE), &config, &test_error));
    assert_true(json_is_integer(json_object_get(config, "lora_alpha")));
    json_decref(config);
}

static void scales_follow_the_config(void **)
{
    const struct {
        const char *settings;
        double q, v;
    } cases[] = {
        {"\"bias\": \"none\", \"use_dora\": false, \"loftq_config\": {}", 4, 4},
        {"\"lora_alpha\": 3, \"use_rslora\": true", 3 / sqrt(2), 3 / sqrt(2)},
        {"\"alpha_pattern\": {\"v_proj\": 1, \"proj\": 9}", 4, 0.5},
        {"\"alpha_pattern\": {\"layers.\\\\d\\\\..*\": 2, \".*_proj\": 20}", 1, 10},
        {"\"r\": 8, \"rank_pattern\": {\"[qv]_proj\": 2}", 4, 4},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        peft_adapter adapter;
        assert_ok(peft_read(sample_with(cases[i].settings), &adapter, &test_error));
        assert_near(peft_find(&adapter, Q_PATH)->scale, cases[i].q, 1e-15);
        assert_near(peft_find(&adapter, V_PATH)->scale, cases[i].v, 1e-15);
        peft_free(&adapter);
    }
}

static void settings_that_change_the_mathematics_are_refused_by_name(void **)
{
    static const char *const CASES[][2] = {
        {"\"use_dora\": true", "adapter_config.json: use_dora is not supported"},
        {"\"bias\": \"all\"", "bias is not supported"},
        {"\"lora_bias\": true", "lora_bias"},
        {"\"modules_to_save\": [\"lm_head\"]", "modules_to_save"},
        {"\"layer_replication\": [[0, 2]]", "layer_replication"},
        {"\"some_later_variant\": {\"k\": 1}", "some_later_variant"},
        {"\"init_lora_weights\": \"pissa\"", "pissa"},
        {"\"peft_type\": \"IA3\"", "IA3"},
        {"\"r\": 4", "have rank 2, but r says 4"},
        {"\"r\": 0", "positive whole number"},
        {"\"lora_alpha\": \"big\"", "lora_alpha must be a number"},
        {"\"alpha_pattern\": {\"(\": 1}", "regular expression"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_unreadable(sample_with(CASES[i][0]), CASES[i][1]);
}

static void tensors_are_converted_or_refused(void **)
{
    const uint16_t halves[] = {f32_to_bf16(1.5f), f32_to_bf16(-2)};
    const float broken[] = {1, NAN};
    const stored_tensor a = {.name = "base_model.model." Q_PATH ".lora_A.weight",
                             .type = STORED_BF16,
                             .dims = 2,
                             .shape = {2, 1},
                             .data = halves};
    const stored_tensor b = {.name = "base_model.model." Q_PATH ".lora_B.weight",
                             .type = STORED_F32,
                             .dims = 2,
                             .shape = {1, 2},
                             .data = B};
    stored_tensor tensors[] = {a, b, b};
    peft_adapter adapter;
    assert_ok(peft_read(sample_of(tensors, 2), &adapter, &test_error));
    assert_near(adapter.modules[0].a[0], 1.5, 0);
    peft_free(&adapter);

    assert_unreadable(sample_of(tensors, 0), "no tensors");
    assert_unreadable(sample_of(&a, 1), "lacks base_model.model." Q_PATH ".lora_B.weight");
    assert_unreadable(sample_of(&b, 1), "lacks base_model.model." Q_PATH ".lora_A.weight");
    tensors[2].name = "base_model.model.model.embed_tokens.lora_embedding_A";
    assert_unreadable(sample_of(tensors, 3), "lora_embedding_A is not supported");
    tensors[1].data = broken;
    assert_unreadable(sample_of(tensors, 2), "NaN");
    tensors[1].type = STORED_I32;
    assert_unreadable(sample_of(tensors, 2), "is I32");
    tensors[1].shape[1] = 1;
    assert_unreadable(sample_of(tensors, 2), "A [2, 1] and B [1, 1]");
}

static void other_folders_are_explained(void **)
{
    assert_unreadable(scratch_path("absent"), "not a PEFT adapter");
    scratch_file("old/" PEFT_CONFIG_FILE, "{\"peft_type\": \"LORA\"}");
    scratch_file("old/adapter_model.bin", "PK");
    assert_unreadable(scratch_path("old"), "as safetensors");
}

static void a_non_finite_adapter_is_not_written(void **)
{
    const float broken[] = {0, INFINITY};
    peft_module modules[] = {MODULES[0], MODULES[1]};
    modules[0].b = broken;
    peft_adapter adapter = SAMPLE;
    adapter.modules = modules;
    assert_refused(peft_write(scratch_path("diverged"), &adapter, &test_error), V_PATH);
    assert_false(path_is_folder(scratch_path("diverged")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_adapter_survives_a_round_trip),
        cmocka_unit_test(scales_follow_the_config),
        cmocka_unit_test(settings_that_change_the_mathematics_are_refused_by_name),
        cmocka_unit_test(tensors_are_converted_or_refused),
        cmocka_unit_test(other_folders_are_explained),
        cmocka_unit_test(a_non_finite_adapter_is_not_written),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
