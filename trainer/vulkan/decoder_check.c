#include "vulkan/decoder_check.h"

#include "base/numbers.h"
#include "formats/weights.h"
#include "vulkan/block_scales.h"

#include <math.h>

/* Several workgroups, the last of them not full. */
constexpr int ROWS = 24;
constexpr int COLS = 768;
/* About one layer's matrix. A software device takes fewer rows. */
constexpr int TIMED_ROWS = 8192;
constexpr int SOFTWARE_TIMED_ROWS = 64;
constexpr int TIMED_COLS = 4096;
constexpr int TIMED_RUNS = 3;

/* Of a value, or of the largest in its row: twice the operands' rounding, or a few of f32's. */
static const float tolerances[] = {
    [FORMAT_F32] = 0x1p-21f, [FORMAT_F16] = 0x1p-10f, [FORMAT_BF16] = 0x1p-7f};

/* An engine whose program is one weight. */
typedef struct {
    engine *tested;
    program code;
    weight_matrix matrix;
    arena pool;
} trial;

static status trial_open(const engine *parent, weight_format format, int rows, int cols, trial *out,
                         error *err)
{
    const weight_shape shape = {WEIGHT_BLOCKS, .rows = rows, cols, {{format, rows}}};
    uint8_t *blocks = arena_alloc(&out->pool, weight_data_bytes(shape), 1);
    if (!blocks)
        return error_memory(err, "checking a kernel");
    blocks_invent(shape, blocks);
    out->matrix = (weight_matrix){shape, blocks, nullptr};

    const engine_settings settings = {.options = parent->settings.options, .tuning = TUNE_NOT};
    TRY(engine_open(parent->device, &settings, &out->tested, err));
    backend *base = &out->tested->base;
    out->code.policy = base->policy;
    program_weight(&out->code, shape);
    TRY(program_validate(&out->code, err));
    TRY(base->calls->prepare(base, &out->code, err));
    return base->calls->load_weight(base, 0, &out->matrix, err);
}

static void trial_close(trial *self)
{
    backend_close(self->tested ? &self->tested->base : nullptr);
    program_free(&self->code);
    arena_free(&self->pool);
}

static gpu_range decode(const trial *self)
{
    const device_weight *weight = &self->tested->memory.weights[0];
    recorder r = engine_recorder(self->tested);
    return record_decode(&r, weight, &weight->pieces[0]);
}

static bool row_is_right(const trial *self, const uint8_t *decoded, int row)
{
    const weight_format format = (weight_format)self->tested->target.operand;
    float got[COLS], want[COLS], peak = 0;
    floats_decode(format, decoded + weight_values_bytes(format, (size_t)row * COLS), COLS, got);
    weight_decode_row(&self->matrix, row, want);
    for (int i = 0; i < COLS; i++)
        peak = fmaxf(peak, fabsf(want[i]));
    for (int i = 0; i < COLS; i++)
        if (!(fabsf(got[i] / self->tested->memory.weights[0].scale - want[i]) <=
              tolerances[format] * fabsf(want[i]) + tolerances[FORMAT_F32] * peak))
            return false;
    return true;
}

static status compare(trial *self, error *err)
{
    engine *tested = self->tested;
    uint8_t *decoded = arena_alloc(&self->pool, (size_t)ROWS * COLS, sizeof(float));
    if (!decoded)
        return error_memory(err, "checking a kernel");
    /* NaN in every format, so that a value which is never written is noticed. */
    queue_fill(&tested->commands, tested->memory.decoded, UINT32_MAX);
    const bool spoiled = gpu_fault_strikes(tested->device, FAULT_KERNEL);
    queue_download(&tested->commands, spoiled ? tested->memory.decoded : decode(self), decoded);
    TRY(queue_status(&tested->commands, err));
    for (int row = 0; row < ROWS; row++)
        if (!row_is_right(self, decoded, row))
            return error_set(err, ERR_DEVICE,
                             "the Vulkan device %s decodes %s weights wrongly; try a newer driver, "
                             "a GGUF of another type, or device: cpu",
                             tested->device->traits.info.name,
                             weight_format_name(self->matrix.shape.runs[0].format));
    return OK;
}

static status check_format(const engine *parent, weight_format format, error *err)
{
    trial t = {};
    status st = trial_open(parent, format, ROWS, COLS, &t, err);
    if (st == OK)
        st = compare(&t, err);
    trial_close(&t);
    return st;
}

status decoders_check(const engine *parent, error *err)
{
    const program *code = parent->code;
    bool used[WEIGHT_FORMAT_COUNT] = {};
    for (const weight_shape *w = code->weights; w < code->weights + code->weight_count; w++)
        for (int i = 0; w->format == WEIGHT_BLOCKS && i < WEIGHT_RUN_LIMIT; i++)
            used[w->runs[i].format] |= w->runs[i].rows > 0;
    for (weight_format format = 0; format < WEIGHT_FORMAT_COUNT; format++)
        if (used[format])
            TRY(check_format(parent, format, err));
    return OK;
}

static status time_decoding(const trial *self, double *bytes_rate, error *err)
{
    queue *commands = &self->tested->commands;
    const double bytes_before = commands->counters.bytes;
    double seconds[TIMED_RUNS], least = INFINITY;
    queue_timestamp(commands, 0);
    for (int i = 0; i < TIMED_RUNS; i++) {
        decode(self);
        queue_timestamp(commands, i + 1);
    }
    queue_read_intervals(commands, TIMED_RUNS, seconds);
    for (int i = 0; i < TIMED_RUNS; i++)
        least = fmin(least, seconds[i]);
    *bytes_rate = (commands->counters.bytes - bytes_before) / TIMED_RUNS / least;
    return queue_status(commands, err);
}

status vulkan_measure_decoder(backend *self, weight_format format, double *bytes_rate, error *err)
{
    const engine *parent = (const engine *)self;
    const bool software = parent->device->traits.info.type == VULKAN_SOFTWARE;
    TRY(check_format(parent, format, err));
    trial t = {};
    status st = trial_open(parent, format, software ? SOFTWARE_TIMED_ROWS : TIMED_ROWS, TIMED_COLS,
                           &t, err);
    if (st == OK)
        st = time_decoding(&t, bytes_rate, err);
    trial_close(&t);
    return st;
}
