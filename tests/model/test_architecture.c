/* config.json, the planner, and tokens that a model never learned. */
#include "base/file.h"
#include "base/numbers.h"
#include "model/model_fixture.h"
#include "model/planner.h"
#include "support/support.h"

static architecture shape;

/* A small Llama, with the members of `changes`. */
static status read_changed(const char *changes)
{
    json_t *config =
        json_loads("{\"model_type\": \"llama\", \"hidden_size\": 64, \"vocab_size\": 99,"
                   "\"num_hidden_layers\": 8, \"intermediate_size\": 512,"
                   "\"num_attention_heads\": 2}",
                   0, nullptr);
    assert_int_equal(json_object_update_new(config, json_loads(changes, 0, nullptr)), 0);
    const status st = architecture_from_json(config, &shape, &test_error);
    json_decref(config);
    return st;
}

#define LLAMA3                                                         \
    "\"factor\": 8, \"low_freq_factor\": 1, \"high_freq_factor\": 4, " \
    "\"original_max_position_embeddings\": 8192"

static void both_spellings_of_rope_agree(void **)
{
    assert_ok(read_changed("{\"rope_theta\": 5e5, \"rope_scaling\": {\"type\": \"llama3\", " LLAMA3
                           "}}"));
    const rotary_spec older = shape.rotary;
    assert_ok(read_changed(
        "{\"rope_parameters\": {\"rope_theta\": 5e5, \"rope_type\": \"llama3\", " LLAMA3 "}}"));
    assert_memory_equal(&older, &shape.rotary, sizeof older);
    assert_ok(read_changed("{\"rope_theta\": 5e5, \"rope_scaling\": null}"));
    assert_near(shape.rotary.frequencies[0] / older.frequencies[0], 1, 0);
    assert_near(shape.rotary.frequencies[15] / older.frequencies[15], 8, 1e-5);
}

static void other_mathematics_is_refused_by_name(void **)
{
    assert_refused(read_changed("{\"model_type\": \"gpt2\"}"), "llama, qwen2, qwen3");
    assert_refused(read_changed("{\"rope_scaling\": {\"rope_type\": \"yarn\"}}"), "yarn");
    assert_refused(read_changed("{\"hidden_act\": \"gelu\"}"), "gelu");
    assert_refused(read_changed("{\"partial_rotary_factor\": 0.5}"), "partial_rotary_factor");
    assert_refused(read_changed("{\"attention_dropout\": 0.1}"), "attention_dropout");
    assert_refused(read_changed("{\"layer_types\": [\"sliding_attention\"]}"), "sliding");
    assert_refused(read_changed("{\"quantization_config\": {}}"), "not bitsandbytes' NF4");
    assert_refused(read_changed("{\"num_key_value_heads\": 3}"), "multiple of");
    assert_refused(read_changed("{\"hidden_size\": \"64\"}"), "hidden_size");
    assert_refused(read_changed("{\"num_hidden_layers\": 1e9}"), "num_hidden_layers");
}

static void published_configs_are_read(void **)
{
    static const struct {
        const char *file;
        int head_size, kv_heads;
        bool tied;
    } models[] = {{"configs/Llama-3.1-8B.json", 128, 8, false},
                  {"configs/Llama-3.2-1B-Instruct.json", 64, 8, true},
                  {"configs/Qwen2.5-0.5B.json", 64, 2, true},
                  {"configs/Qwen3-4B.json", 128, 8, true},
                  {"configs/SmolLM2-135M.json", 64, 3, true}};
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        assert_ok(architecture_read(corpus_path(models[i].file), &shape, &test_error));
        assert_int_equal(shape.layers[0].heads.size, models[i].head_size);
        assert_int_equal(shape.layers[0].heads.kv_heads, models[i].kv_heads);
        assert_int_equal(shape.tied_head, models[i].tied);
    }
}

static void each_smaller_budget_gets_a_plan_within_it_or_a_remedy(void **)
{
    weight_store *weights;
    peft_adapter adapter;
    assert_ok(read_changed("{}"));
    assert_ok(
        weight_store_open(&shape, &(store_options){.rounding = BASE_NF4}, &weights, &test_error));
    const adapter_request request = {.all_projections = true, .rank = 8, .alpha = 8};
    assert_ok(adapter_describe(&shape, &request, &adapter, &test_error));
    const model_spec spec = {weights, &adapter, .moments = true};
    const pass_demand demand = {.longest_example = 2000, .largest_step = 2000};
    backend *device = open_reference(nullptr);
    device->limits.can_offload = true;

    measured_plan chosen, last;
    assert_ok(planner_choose(&spec, demand, device, &last, &test_error));
    assert_int_equal(last.plan.recomputed_layers, 0);
    status st;
    while (device->limits.memory_bytes = last.memory.device_bytes - 1,
           (st = planner_choose(&spec, demand, device, &chosen, &test_error)) == OK) {
        assert_true(chosen.memory.device_bytes <= device->limits.memory_bytes);
        assert_true(chosen.plan.recomputed_layers >= last.plan.recomputed_layers);
        assert_int_equal(chosen.plan.pass_rows, 2000);
        last = chosen;
    }
    assert_refused(st, "lower sequence_len");
    assert_true(last.plan.offload && last.plan.mlp_rows < 2000 && last.memory.host_bytes > 0);
    backend_close(device);
    peft_free(&adapter);
    weight_store_close(weights);
}

static void zeroed_and_copied_embedding_rows_count_as_untrained(void **)
{
    model_fixture *f = fixture_open(2);
    const char *original = FIXTURES "/models/qwen3/model.safetensors";
    mapped_file file;
    assert_ok(file_map(original, &file, &test_error));
    char *bytes = arena_copy_text(&f->pool, (const char *)file.data, file.size);
    uint64_t header;
    memcpy(&header, bytes, sizeof header);
    char *embedding = bytes + sizeof header + header; /* the file's first tensor */
    const size_t row = f->shape.hidden * sizeof(uint16_t);
    memset(embedding + 500 * row, 0, row);
    memcpy(embedding + 501 * row, embedding + 502 * row, row);
    assert_ok(
        file_write(scratch_file("model/model.safetensors", ""), bytes, file.size, &test_error));
    file_unmap(&file);

    weight_store *changed;
    model_source source = {};
    assert_ok(path_format(&source.place.path, &test_error, "%s", scratch_path("model")));
    assert_ok(
        weight_store_open(&f->shape, &(store_options){.source = &source}, &changed, &test_error));
    for (int32_t token = 490; token < 510; token++) {
        assert_false(store_token_is_untrained(f->weights, token));
        assert_int_equal(store_token_is_untrained(changed, token), token >= 500 && token <= 502);
    }
    weight_store_close(changed);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_spellings_of_rope_agree),
        cmocka_unit_test(other_mathematics_is_refused_by_name),
        cmocka_unit_test(published_configs_are_read),
        cmocka_unit_test(each_smaller_budget_gets_a_plan_within_it_or_a_remedy),
        cmocka_unit_test(zeroed_and_copied_embedding_rows_count_as_untrained),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
