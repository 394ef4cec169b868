#include "app/speeds.h"

#include "base/json.h"
#include "base/numbers.h"
#include "train/schedule.h"

#define SPEEDS_FILE "speeds.json"

constexpr int SAMPLED_STEPS = 32;

/* Below this many multiply-adds a step, time goes to overheads and says little about a device. */
static const double LEAST_TELLING_WORK = 1e9;

/* The multiply-adds of a pass's forward half. The backward half is in proportion. */
static double pass_work(const architecture *shape, const token_forest *pass)
{
    double keys = 0;
    for (int row = 0; row < pass->rows; row++)
        keys += pass->positions[row] + 1;
    double work = (double)pass->target_count * shape->vocabulary * shape->hidden;
    for (int layer = 0; layer < shape->layer_count; layer++) {
        const head_layout heads = shape->layers[layer].heads;
        work += 3 * keys * heads.query_heads * heads.size;
        for (int kind = 0; kind < MATMUL_COUNT; kind++) {
            const matrix_size size = matmul_size(shape, layer, kind);
            work += (double)pass->rows * size.out * size.in;
        }
    }
    return work;
}

/* The mean over the first steps, or 0 on a failure. */
static double step_work(job *self)
{
    batch_source *source = dataset_batches(self->data, SET_TRAIN);
    const pass_plan *plan = &self->plan.plan;
    const int64_t steps = MIN(source->steps_per_epoch, SAMPLED_STEPS);
    error ignored;
    if (source->reserve(source, plan->pass_rows, &ignored) != OK)
        return 0;
    double work = 0;
    for (int64_t step = 0; step < steps; step++) {
        if (source->begin_step(source, step, &(step_summary){}, &ignored) != OK)
            return 0;
        for (const token_forest *pass; (pass = source->next_pass(source));)
            work += pass_work(&self->shape, pass);
    }
    const double recomputed = (double)plan->recomputed_layers / self->shape.layer_count;
    return work / (double)steps * (1 + recomputed / 2);
}

static json_t *read_speeds(file_path *path)
{
    json_t *speeds;
    error ignored;
    if (cache_path(SPEEDS_FILE, path, &ignored) != OK)
        return nullptr;
    return json_read_object(path->text, &speeds, &ignored) == OK ? speeds : json_object();
}

void speeds_record(job *self, double seconds_per_step)
{
    const double work = step_work(self);
    file_path path;
    json_t *speeds = work >= LEAST_TELLING_WORK ? read_speeds(&path) : nullptr;
    if (json_object_set_new(speeds, self->device->description,
                            json_real(work / seconds_per_step)) == 0)
        json_write_file(path.text, speeds, &(error){});
    json_decref(speeds);
}

double speeds_estimate(job *self)
{
    file_path path;
    json_t *speeds = read_speeds(&path);
    const double rate = json_number_value(json_object_get(speeds, self->device->description));
    json_decref(speeds);
    if (!(rate > 0))
        return 0;
    const int64_t per_epoch = dataset_batches(self->data, SET_TRAIN)->steps_per_epoch;
    return (double)schedule_total_steps(&self->config, per_epoch) * step_work(self) / rate;
}
