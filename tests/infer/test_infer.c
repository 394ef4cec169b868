/* Sampling, and generation over the KV cache. */
#include "base/numbers.h"
#include "infer/generator.h"
#include "model/model_fixture.h"
#include "support/support.h"

#include <math.h>

constexpr int TOKENS = 5;
constexpr int DRAWS = 40000;
constexpr int CONTEXT = 24;

static void draws_follow_temperature_then_top_k_then_top_p(void **)
{
    const double chances[TOKENS] = {0.1, 0.4, 0, 0.3, 0.2};
    static const struct {
        sampling settings;
        double weights[TOKENS];
    } cases[] = {
        {{0, 0, 0}, {0, 1, 0, 0, 0}},     {{1, 0, 0}, {1, 4, 0, 3, 2}},
        {{0.5, 0, 1}, {1, 16, 0, 9, 4}},  {{1, 2, 0}, {0, 4, 0, 3, 0}},
        {{1, 0, 0.75}, {0, 4, 0, 3, 2}},  {{1, 3, 0.75}, {0, 4, 0, 3, 0}},
        {{1, 99, 1e-9}, {0, 1, 0, 0, 0}},
    };
    float logits[TOKENS];
    candidate scratch[TOKENS];
    for (int i = 0; i < TOKENS; i++)
        logits[i] = (float)(log(chances[i]) + 100);
    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        random_stream random = {.seed = n};
        double counts[TOKENS] = {}, total = 0;
        for (int draw = 0; draw < DRAWS; draw++)
            counts[sample_token(logits, TOKENS, &cases[n].settings, &random, scratch)]++;
        for (int i = 0; i < TOKENS; i++)
            total += cases[n].weights[i];
        for (int i = 0; i < TOKENS; i++) {
            const double chance = cases[n].weights[i] / total;
            assert_near(counts[i] / DRAWS, chance, 4 * sqrt(chance * (1 - chance) / DRAWS));
        }
    }
    logits[3] = NAN;
    assert_int_equal(sample_token(logits, TOKENS, &cases[0].settings, nullptr, scratch), -1);
}

typedef struct {
    int32_t tokens[CONTEXT];
    int count;
    generation_summary summary;
} sequence;

static void add_token(void *context, int32_t token)
{
    sequence *self = context;
    self->tokens[self->count++] = token;
}

/* The first `length` tokens of `start`, continued. */
static sequence continued(generator *speaker, const int32_t *start, int length, int max_tokens,
                          stop_tokens stops)
{
    sequence out = {.count = length};
    memcpy(out.tokens, start, length * sizeof *start);
    const generation_request request = {
        start, length, max_tokens, .stops = &stops, .on_token = add_token, .context = &out};
    assert_ok(generator_run(speaker, &request, &out.summary, &test_error));
    return out;
}

static void generation_reuses_its_cache_and_ends_for_a_reason(void **)
{
    model_fixture *f = fixture_open(0);
    generator *speaker;
    const stop_tokens none = {};
    assert_ok(
        generator_open(&f->problem.spec, CONTEXT, open_reference(nullptr), &speaker, &test_error));
    const sequence base = continued(speaker, f->examples[0].input_ids, 8, 99, none);
    assert_ok(generator_set_adapter(speaker, &f->adapter, &test_error));
    const sequence full = continued(speaker, f->examples[0].input_ids, 8, 99, none);
    assert_int_equal(full.summary.reused_tokens, 0);
    assert_int_equal(full.summary.end, ENDED_BY_CONTEXT);
    assert_int_equal(full.count, CONTEXT);
    assert_memory_not_equal(base.tokens, full.tokens, sizeof full.tokens);

    const sequence again = continued(speaker, full.tokens, 12, 5, none);
    assert_int_equal(again.summary.reused_tokens, 11);
    assert_int_equal(again.summary.end, ENDED_BY_MAX_TOKENS);
    assert_memory_equal(again.tokens, full.tokens, 17 * sizeof(int32_t));

    const stop_tokens stops = {{f->shape.vocabulary, full.tokens[8]}, 2};
    const sequence stopped = continued(speaker, full.tokens, 8, 5, stops);
    assert_int_equal(stopped.summary.end, ENDED_BY_STOP_TOKEN);
    assert_int_equal(stopped.count, 8);

    const generation_request too_long = {.prompt = full.tokens, .prompt_length = CONTEXT};
    assert_refused(generator_run(speaker, &too_long, &(generation_summary){}, &test_error),
                   "shorten it");
    generator_close(speaker);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_temperature_then_top_k_then_top_p),
        cmocka_unit_test(generation_reuses_its_cache_and_ends_for_a_reason),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
