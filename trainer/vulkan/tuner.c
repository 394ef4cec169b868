#include "vulkan/tuner.h"

#include "base/file.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "vulkan/decoder_check.h"
#include "vulkan/probe.h"

#include <inttypes.h>
#include <math.h>

constexpr double BUDGET_SECONDS =
    6.0; /* of timing, for all problems; compiling and checking are extra */
constexpr double TRIAL_SECONDS = 0.008; /* a run takes more rows until it lasts this long */
constexpr double WARM_UP_SECONDS = 0.1; /* lets the clocks rise */
constexpr double WORTHWHILE_GAIN =
    0.98; /* a likelier candidate must be beaten by more than noise */

constexpr int TIMED_RUNS = 3;
constexpr int FIRST_TRIAL_ROWS = 128;
constexpr int ATTENTION_TRIAL_ROWS = 2048; /* as one example */
constexpr int WARM_UP_LIMIT = 1000;

static const double error_bounds[] = {
    [FORMAT_F32] = 1e-4, [FORMAT_F16] = 5e-3, [FORMAT_BF16] = 2e-2};

typedef struct {
    engine *owner;
    bool times, warm;
    double seconds_left;
    int problems_left;
} tuning;

/* One problem's search. */
typedef struct {
    engine *owner;
    choice *chosen;
    probe *check;
    int rows;
    choice best;
    double best_seconds, spent_seconds, allowed_seconds;
} search;

static op_range op_of(const choice *c)
{
    return (op_range){c->first_op, c->first_op + 1};
}

static void write_one_example(search *s)
{
    const op *o = &s->owner->code->ops[s->chosen->first_op];
    const view spans =
        o->kind == OP_ATTENTION ? o->attention.spans : o->attention_backward.forward.spans;
    int32_t values[ATTENTION_TRIAL_ROWS][2];
    for (int row = 0; row < s->rows; row++) {
        values[row][0] = 0;
        values[row][1] = s->rows;
    }
    queue_upload(&s->owner->commands, values,
                 layout_range(&s->owner->memory, view_rows(spans, 0, s->rows)));
}

/* The least of a few runs of the present choice, by the device's clock. Notes its rate. */
static double time_choice(search *s)
{
    queue *commands = &s->owner->commands;
    const double flops_before = commands->counters.flops;
    recorder r = engine_recorder(s->owner);
    r.row_limit = s->rows;
    if (problem_is_attention(&s->chosen->task))
        write_one_example(s);
    queue_timestamp(commands, 0);
    for (int i = 0; i < TIMED_RUNS; i++) {
        record_ops(&r, op_of(s->chosen));
        queue_timestamp(commands, i + 1);
    }
    double seconds[TIMED_RUNS], least = INFINITY;
    queue_read_intervals(commands, TIMED_RUNS, seconds);
    for (int i = 0; i < TIMED_RUNS; i++) {
        least = fmin(least, seconds[i]);
        s->spent_seconds += seconds[i];
    }
    if (least > 0)
        s->chosen->flops_rate = (commands->counters.flops - flops_before) / TIMED_RUNS / least;
    return least;
}

/* Finds how many rows this device has time for: the more, the more like the real work. */
static void calibrate(tuning *t, search *s)
{
    int most = op_rows(&s->owner->code->ops[s->chosen->first_op]);
    if (problem_is_attention(&s->chosen->task))
        most = MIN(most, ATTENTION_TRIAL_ROWS);
    s->rows = MIN(FIRST_TRIAL_ROWS, most);
    for (int i = 0; !t->warm && i < WARM_UP_LIMIT && s->spent_seconds < WARM_UP_SECONDS; i++)
        time_choice(s);
    t->warm = true;
    while (s->rows < most && time_choice(s) < TRIAL_SECONDS)
        s->rows = MIN(2 * s->rows, most);
    s->spent_seconds = 0;
}

static void compete(tuning *t, search *s)
{
    if (t->times && !s->best.settled)
        calibrate(t, s);
    const double seconds = t->times ? time_choice(s) : 0;
    if (t->times && s->owner->device->traits.has_statistics)
        log_note("%s: %s, fill %d: %.1f us for %d rows", problem_describe(&s->chosen->task).text,
                 candidate_describe(&s->chosen->kernel).text, s->chosen->fill, seconds * 1e6,
                 s->rows);
    if (s->best.settled && seconds >= s->best_seconds * WORTHWHILE_GAIN)
        return;
    s->best = *s->chosen;
    s->best.settled = true;
    s->best_seconds = seconds;
}

/* Whether the present choice compiles and gives the right result. The user hears if not. */
static status check_choice(search *s, bool *passed, error *err)
{
    const choice *c = s->chosen;
    const char *name = s->owner->device->traits.info.name;
    error refusal;
    *passed = false;
    if (engine_compile(s->owner, op_of(c), &refusal) != OK) {
        log_warning("%s cannot compile the kernel \"%s\" for %s; it will not be used", name,
                    candidate_describe(&c->kernel).text, problem_describe(&c->task).text);
        return OK;
    }
    double worst;
    TRY(probe_check(s->check, &c->kernel, &worst, err));
    *passed = worst <= error_bounds[s->owner->target.operand];
    if (!*passed)
        log_warning("on %s, the kernel \"%s\" for %s is off by %.2g; it will not be used", name,
                    candidate_describe(&c->kernel).text, problem_describe(&c->task).text, worst);
    return OK;
}

static status try_candidates(tuning *t, search *s, error *err)
{
    candidate candidates[CANDIDATE_LIMIT];
    const int count = candidates_list(&s->owner->target, &s->chosen->task, candidates);
    vulkan_tier tried_tier = VULKAN_TIER_AUTO;
    for (int i = 0; i < count && (t->times || !s->best.settled); i++) {
        /* Each tier gets a try whatever the time, since some matrix units are only emulated. */
        if (s->spent_seconds > s->allowed_seconds && candidates[i].tier == tried_tier)
            continue;
        bool passed;
        s->chosen->kernel = candidates[i];
        TRY(check_choice(s, &passed, err));
        if (passed) {
            compete(t, s);
            tried_tier = candidates[i].tier;
        }
    }
    if (!s->best.settled)
        return error_set(err, ERR_DEVICE,
                         "no kernel for %s works on the Vulkan device %s; try kernel_tier: auto, a "
                         "newer driver, or device: cpu",
                         problem_describe(&s->chosen->task).text,
                         s->owner->device->traits.info.name);
    return OK;
}

static void try_fills(tuning *t, search *s)
{
    static const int fills[] = {0, USUAL_FILL / 2, USUAL_FILL * 2, FILL_LIMIT};
    if (!t->times || problem_is_attention(&s->best.task) ||
        s->best.kernel.tier == VULKAN_TIER_COOPMAT2)
        return;
    *s->chosen = s->best;
    for (size_t i = 0; i < COUNT_OF(fills) && s->spent_seconds < 2 * s->allowed_seconds; i++) {
        s->chosen->fill = fills[i];
        compete(t, s);
    }
}

static status settle(tuning *t, choice *c, error *err)
{
    search s = {t->owner, c, .allowed_seconds = t->seconds_left / t->problems_left--};
    status st = probe_open(t->owner, &c->task, &s.check, err);
    if (st == OK)
        st = try_candidates(t, &s, err);
    probe_close(s.check);
    TRY(st);
    try_fills(t, &s);
    *c = s.best;
    t->seconds_left -= fmin(s.spent_seconds, s.allowed_seconds);
    return queue_status(&t->owner->commands, err);
}

/* Compiling takes longer than timing, so all that may be tried is compiled at once. Failures show
 * again in check_choice. */
static void compile_candidates(const tuning *t)
{
    choice_table *choices = &t->owner->choices;
    buffer keys = {};
    for (choice *c = choices->list; c < choices->list + choices->count; c++) {
        candidate candidates[CANDIDATE_LIMIT];
        const int count = c->settled ? 0 : candidates_list(&t->owner->target, &c->task, candidates);
        for (int i = (t->times ? count : MIN(count, 1)) - 1; i >= 0; i--) {
            c->kernel = candidates[i];
            engine_list_pipelines(t->owner, op_of(c), &keys);
        }
    }
    pipelines_compile(t->owner->device, &keys, &(error){});
    buffer_free(&keys);
}

static status settle_the_rest(engine *self, int open_count, error *err)
{
    const gpu_traits *traits = &self->device->traits;
    tuning t = {self, .seconds_left = BUDGET_SECONDS, .problems_left = open_count};
    t.times = traits->timestamp_bits > 0 &&
              (traits->info.type != VULKAN_SOFTWARE || self->settings.tuning == TUNE_BY_TIME);
    log_note("%s kernels for this device; the results are kept for later runs",
             t.times ? "Tuning" : "Checking");
    compile_candidates(&t);
    if (t.times)
        engine_reset(self);
    for (choice *c = self->choices.list; c < self->choices.list + self->choices.count; c++)
        if (!c->settled)
            TRY(settle(&t, c, err));
    return OK;
}

static status find_cache(const engine *self, file_path *out, error *err)
{
    char name[40];
    snprintf(name, sizeof name, "kernels-%016" PRIx64 ".json", choices_context(&self->target));
    return cache_path(name, out, err);
}

/* The cache only saves time, so a missing or damaged one is an empty one. */
static json_t *read_cache(const engine *self)
{
    file_path file;
    error ignored;
    json_t *cache;
    const bool found = find_cache(self, &file, &ignored) == OK &&
                       json_read_object(file.text, &cache, &ignored) == OK;
    return found ? cache : json_object();
}

static status write_cache(const engine *self, json_t *cache, error *err)
{
    file_path file;
    TRY(find_cache(self, &file, err));
    return json_write_file(file.text, choices_write(&self->choices, cache) ? cache : nullptr, err);
}

static void take_first_candidates(engine *self)
{
    for (choice *c = self->choices.list; c < self->choices.list + self->choices.count; c++) {
        c->kernel.decodes |=
            self->settings.decodes && c->task.format == WEIGHT_NF4 && target_decodes(&self->target);
        c->fill = USUAL_FILL;
    }
}

status tuner_settle(engine *self, error *err)
{
    if (self->settings.tuning == TUNE_NOT) {
        take_first_candidates(self);
        return OK;
    }
    TRY(decoders_check(self, err));
    json_t *cache = read_cache(self);
    choices_read(&self->choices, &self->target, cache);
    int open_count = 0;
    for (int i = 0; i < self->choices.count; i++)
        open_count += !self->choices.list[i].settled;

    error unwritten;
    const status st = open_count > 0 ? settle_the_rest(self, open_count, err) : OK;
    if (st == OK && open_count > 0 && write_cache(self, cache, &unwritten) != OK)
        log_warning("the next run will tune its kernels again: %s", unwritten.message);
    json_decref(cache);
    return st == OK ? engine_compile(self, program_since(self->code, 0), err) : st;
}
