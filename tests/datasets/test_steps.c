/* Steps and their passes. A gradient is a sum over (context, target), so passes that hold the same
 * weighted contexts and targets as the examples give the examples' gradient. */
#include "base/random.h"
#include "data_fixture.h"
#include "model/model_fixture.h"

constexpr int EXAMPLES = 37;
constexpr int LONGEST = 24;

static int32_t ids[EXAMPLES][LONGEST], labels[EXAMPLES][LONGEST];
static token_example examples[EXAMPLES];
static data_settings settings;
static dataset *data;

/* With three tokens and copied beginnings, the trees branch at every depth. */
static void make_examples(random_stream *random)
{
    for (int i = 0; i < EXAMPLES; i++) {
        const int length = 2 + (int)random_below(random, LONGEST - 1);
        const int copied = (int)random_below(random, LONGEST + 8);
        const int model = (int)random_below(random, i + 1);
        for (int at = 0; at < LONGEST; at++) {
            ids[i][at] = at < copied ? ids[model][at] : (int32_t)random_below(random, 3);
            labels[i][at] = random_below(random, 3) == 0 ? NO_LOSS : ids[i][at];
        }
        labels[i][1] = (int32_t)random_below(random, 50);
        examples[i] = (token_example){length, ids[i], labels[i]};
    }
}

static batch_source *open_steps(const token_example *given, size_t count, uint64_t seed)
{
    dataset_close(data);
    const dataset_request request = {.settings = &settings, .vocabulary_size = 2000, .seed = seed};
    assert_ok(dataset_from_tokens(&request, given, count, &data, &test_error));
    return dataset_batches(data, SET_TRAIN);
}

static uint64_t sum_of_examples(void)
{
    uint64_t sum = 0;
    for (int i = 0; i < EXAMPLES; i++) {
        uint64_t context = 0;
        for (int at = 0; at + 1 < examples[i].length; at++) {
            context = hash_combine(context, ids[i][at]);
            if (labels[i][at + 1] != NO_LOSS)
                sum += hash_combine(context, labels[i][at + 1]);
        }
    }
    return sum;
}

/* What the row sees under the attention rule, whose positions must count from 0. */
static uint64_t context_of(const token_forest *pass, int row)
{
    uint64_t context = 0;
    int position = 0;
    for (int key = 0; key <= row; key++) {
        if (row < pass->ends[key]) {
            assert_int_equal(pass->positions[key], position++);
            context = hash_combine(context, pass->tokens[key]);
        }
    }
    return context;
}

typedef struct {
    uint64_t sum;
    int64_t rows, passes;
    step_summary summary;
} step_contents;

static step_contents read_step(batch_source *source, int64_t step, int pass_rows)
{
    step_contents out = {};
    int64_t weights = 0;
    assert_ok(source->begin_step(source, step, &out.summary, &test_error));
    for (const token_forest *pass; (pass = source->next_pass(source)); out.passes++) {
        assert_in_range(pass->rows, 1, pass_rows);
        assert_in_range(pass->target_count, 1, TARGETS_PER_ROW_LIMIT * pass_rows);
        out.rows += pass->rows;
        for (int i = 0; i < pass->target_count; i++) {
            const loss_target *target = &pass->targets[i];
            assert_true(i == 0 || target[-1].row <= target->row);
            out.sum += (uint64_t)target->weight *
                       hash_combine(context_of(pass, target->row), target->token);
            weights += (int64_t)target->weight;
        }
    }
    assert_int_equal(weights, out.summary.targets);
    assert_in_range(out.rows, 1, source->largest_step);
    return out;
}

static void every_epoch_trains_each_target_once_in_its_own_context(void **)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        random_stream random = {.seed = seed};
        make_examples(&random);
        settings = (data_settings){
            .micro_batch_size = 1 + (int)random_below(&random, 12),
            .gradient_accumulation_steps = 1 + (int)random_below(&random, 4),
            .share_prefixes = seed & 1,
            .sample_packing = seed & 2,
            .curriculum_sampling = seed & 4,
        };
        batch_source *source = open_steps(examples, EXAMPLES, seed);
        const int pass_rows = source->longest_example + (int)random_below(&random, seed % 99 + 1);
        assert_ok(source->reserve(source, pass_rows, &test_error));
        const int64_t first = (int64_t)(seed % 3) * source->steps_per_epoch;
        uint64_t sum = 0;
        set_counts seen = {};
        for (int64_t step = first; step < first + source->steps_per_epoch; step++) {
            const step_contents contents = read_step(source, step, pass_rows);
            sum += contents.sum;
            seen.examples += contents.summary.examples;
            seen.tokens += contents.summary.tokens;
            seen.trained_tokens += contents.summary.targets;
        }
        assert_int_equal(sum, sum_of_examples());
        assert_int_equal(seen.examples, EXAMPLES);
        assert_int_equal(seen.tokens, dataset_counts(data, SET_TRAIN).tokens);
        assert_int_equal(seen.trained_tokens, dataset_counts(data, SET_TRAIN).trained_tokens);
    }
}

static void sharing_and_packing_leave_the_gradient_as_it_is(void **)
{
    model_fixture *f = fixture_open(2);
    f->problem.spec.dropout = 0.25;
    make_examples(&(random_stream){.seed = 4});
    const struct {
        data_settings settings;
        int pass_rows;
    } ways[] = {
        {{.micro_batch_size = 12}, LONGEST},
        {{.micro_batch_size = 12, .share_prefixes = true}, 12 * LONGEST},
        {{.micro_batch_size = 12, .share_prefixes = true}, 2 * LONGEST},
        {{.sample_packing = true, .sequence_len = 12 * LONGEST}, 12 * LONGEST},
    };
    gradient_result results[COUNT_OF(ways)];
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        settings = ways[i].settings;
        f->problem.source = open_steps(examples, 12, 0);
        f->problem.plan = (pass_plan){.pass_rows = ways[i].pass_rows, .head_rows = LONGEST};
        assert_ok(gradient_compute(&f->problem, open_reference(nullptr), &results[i], &test_error));
        assert_near(gradient_compare(&results[i], results).error, 0, 1e-6);
    }
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        peft_free(&results[i].gradient);
    fixture_close(f);
}

static uint64_t sum_of_step(uint64_t seed, int64_t step, int pass_rows)
{
    batch_source *source = open_steps(examples, EXAMPLES, seed);
    assert_ok(source->reserve(source, pass_rows, &test_error));
    return read_step(source, step, pass_rows).sum;
}

static void a_step_depends_on_its_index_and_the_seed_alone(void **)
{
    make_examples(&(random_stream){.seed = 1});
    settings = (data_settings){.micro_batch_size = 4, .gradient_accumulation_steps = 2};
    const uint64_t want = sum_of_step(7, 11, LONGEST);
    batch_source *source = dataset_batches(data, SET_TRAIN);
    assert_int_equal(source->steps_per_epoch, 5);
    assert_int_equal(read_step(source, 4, LONGEST).summary.examples, EXAMPLES % 8);
    assert_int_not_equal(read_step(source, 1, LONGEST).sum, want);
    assert_int_equal(read_step(source, 11, LONGEST).sum, want);
    assert_int_not_equal(sum_of_step(8, 11, LONGEST), want);
    settings = (data_settings){.micro_batch_size = 8, .share_prefixes = true};
    assert_int_equal(sum_of_step(7, 11, 500), want);
}

static void the_fingerprint_follows_tokens_labels_and_order(void **)
{
    make_examples(&(random_stream){.seed = 2});
    settings = (data_settings){.micro_batch_size = 4};
    const uint64_t plain = open_steps(examples, EXAMPLES, 1)->fingerprint;
    settings.share_prefixes = true;
    assert_int_equal(open_steps(examples, EXAMPLES, 1)->fingerprint, plain);
    assert_int_not_equal(open_steps(examples, EXAMPLES, 2)->fingerprint, plain);
    labels[20][1]++;
    assert_int_not_equal(open_steps(examples, EXAMPLES, 1)->fingerprint, plain);
    labels[20][1]--;
    ids[20][0]++;
    assert_int_not_equal(open_steps(examples, EXAMPLES, 1)->fingerprint, plain);
}

static void a_system_prompt_is_computed_once_a_step(void **)
{
    static int32_t tokens[8][1000], trained[8][1000];
    token_example prompted[8];
    for (int i = 0; i < 8; i++) {
        for (int at = 0; at < 1000; at++) {
            tokens[i][at] = at < 800 ? at : at + i;
            trained[i][at] = at < 900 ? NO_LOSS : tokens[i][at];
        }
        prompted[i] = (token_example){1000, tokens[i], trained[i]};
    }
    settings = (data_settings){.micro_batch_size = 8, .share_prefixes = true};
    batch_source *source = open_steps(prompted, 8, 0);
    assert_int_equal(source->sharing_rows, 800 + 8 * 199);
    assert_ok(source->reserve(source, source->sharing_rows, &test_error));
    const step_contents contents = read_step(source, 0, source->sharing_rows);
    assert_int_equal(contents.passes, 1);
    assert_int_equal(contents.rows, 800 + 8 * 199);
    assert_int_equal(contents.summary.tokens, 8000);
}

static void packing_fills_its_bins(void **)
{
    make_examples(&(random_stream){.seed = 3});
    settings = (data_settings){.micro_batch_size = 1, .sample_packing = true, .sequence_len = 64};
    batch_source *source = open_steps(examples, EXAMPLES, 0);
    assert_ok(source->reserve(source, 64, &test_error));
    assert_in_range(source->steps_per_epoch, 1, dataset_counts(data, SET_TRAIN).tokens / 64 + 2);
    for (int64_t step = 0; step < source->steps_per_epoch; step++)
        assert_in_range(read_step(source, step, 64).summary.tokens, 1, 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_epoch_trains_each_target_once_in_its_own_context),
        cmocka_unit_test(sharing_and_packing_leave_the_gradient_as_it_is),
        cmocka_unit_test(a_step_depends_on_its_index_and_the_seed_alone),
        cmocka_unit_test(the_fingerprint_follows_tokens_labels_and_order),
        cmocka_unit_test(a_system_prompt_is_computed_once_a_step),
        cmocka_unit_test(packing_fills_its_bins),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
