#include "ops/op_harness.h"

#include "base/numbers.h"
#include "formats/weights.h"
#include "ops/compare.h"
#include "reference/reference_backend.h"
#include "support/support.h"

#include <stdlib.h>

constexpr int GUARD_ROWS = 2;
constexpr int REPEAT_LIMIT = 8;

typedef struct {
    view whole;
    int rows;
    void *values; /* f32 or i32, for all of `whole` */
} input_contents;

view case_output(case_builder *b, element_type type, int rows, int cols)
{
    const view whole = program_tensor(&b->code, "case", TENSOR_PERSISTENT, type,
                                      fixed_rows(rows + GUARD_ROWS), cols);
    return view_rows(whole, 0, rows);
}

view case_values(case_builder *b, element_type type, int rows, int cols, const void *values)
{
    const view used = case_output(b, type, rows, cols);
    const view whole = b->code.tensors[used.tensor].whole;
    const input_contents input = {whole, rows, arena_alloc(&b->pool, view_extent(whole), 4)};
    memcpy(input.values, values, view_extent(used) * 4);
    buffer_append(&b->contents, &input, sizeof input);
    return used;
}

static float *random_floats(arena *pool, random_stream *random, size_t count, double deviation)
{
    float *values = arena_alloc(pool, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(deviation * random_normal(random));
    return values;
}

view case_random(case_builder *b, element_type type, int rows, int cols, double deviation)
{
    return case_values(b, type, rows, cols,
                       random_floats(&b->pool, &b->random, (size_t)rows * cols, deviation));
}

int case_weight(case_builder *b, weight_format format, int rows, int cols)
{
    static const weight_format scale_formats[] = {WEIGHT_BF16, WEIGHT_F32, WEIGHT_F16};
    return program_weight(&b->code, (weight_shape){format, scale_formats[b->code.weight_count % 3],
                                                   rows, .cols = cols});
}

int case_blocks(case_builder *b, const weight_run runs[WEIGHT_RUN_LIMIT], int cols)
{
    weight_shape shape = {WEIGHT_BLOCKS, .cols = cols};
    for (int i = 0; i < WEIGHT_RUN_LIMIT; i++) {
        shape.runs[i] = runs[i];
        shape.rows += runs[i].rows;
    }
    return program_weight(&b->code, shape);
}

/* Random bytes reach every code, which a quantizer would not. Only the f16 scales are chosen. */
static void fill_block(weight_format format, random_stream *random, double deviation,
                       uint8_t *block)
{
    static const struct {
        double spread; /* of the values, for a scale of 1 */
        double least;  /* that centres them, where the format has one */
        int scale_at;
    } formats[WEIGHT_FORMAT_COUNT] = {
        [WEIGHT_Q8_0] = {74, 0, 0},     [WEIGHT_Q4_0] = {5, 0, 0},
        [WEIGHT_Q4_1] = {5, -7.5, 0},   [WEIGHT_Q5_0] = {9, 0, 0},
        [WEIGHT_Q5_1] = {9, -15.5, 0},  [WEIGHT_Q4_K] = {260, 7.5, 0},
        [WEIGHT_Q5_K] = {530, 15.5, 0}, [WEIGHT_Q6_K] = {1370, 0, 208},
        [WEIGHT_IQ4_NL] = {68, 0, 0},   [WEIGHT_IQ4_XS] = {1260, 0, 0},
    };
    for (size_t i = 0; i < weight_values_bytes(format, weight_block_values(format)); i++)
        block[i] = (uint8_t)random_bits(random);
    const double scale = deviation / formats[format].spread * random_normal(random);
    const float scales[] = {(float)scale, (float)(scale * formats[format].least)};
    floats_encode(WEIGHT_F16, scales, formats[format].least != 0 ? 2 : 1,
                  block + formats[format].scale_at);
}

static void load_random_blocks(backend *device, int index, weight_shape shape)
{
    arena pool = {};
    random_stream random = {.seed = index};
    uint8_t *data = arena_alloc(&pool, weight_data_bytes(shape), 1), *block = data;
    for (const weight_run *run = shape.runs; run < shape.runs + WEIGHT_RUN_LIMIT; run++) {
        const size_t values = weight_block_values(run->format);
        for (size_t done = 0; done < (size_t)run->rows * shape.cols; done += values) {
            fill_block(run->format, &random, 1 / sqrt(shape.cols), block);
            block += weight_values_bytes(run->format, values);
        }
    }
    assert_ok(device->calls->load_weight(device, index, &(weight_matrix){shape, data, nullptr},
                                         &test_error));
    arena_free(&pool);
}

static void load_random_weight(backend *device, int index, weight_shape shape, float mean)
{
    arena pool = {};
    const size_t count = (size_t)shape.rows * shape.cols;
    float *values =
        random_floats(&pool, &(random_stream){.seed = index}, count, 1 / sqrt(shape.cols));
    for (size_t i = 0; i < count; i++)
        values[i] += mean;
    const weight_format stored = shape.format == WEIGHT_NF4 ? shape.scale_format : shape.format;
    void *encoded = arena_alloc(&pool, count, 4);
    floats_encode(stored, values, count, encoded);
    weight_matrix matrix = {shape, encoded, nullptr};
    if (shape.format == WEIGHT_NF4) {
        uint8_t *codes = arena_alloc(&pool, weight_data_bytes(shape), 1);
        void *scales = arena_alloc(&pool, weight_scale_bytes(shape), 1);
        nf4_quantize(stored, encoded, count, codes, scales, 1);
        matrix = (weight_matrix){shape, codes, scales};
    }
    assert_ok(device->calls->load_weight(device, index, &matrix, &test_error));
    arena_free(&pool);
}

static bool is_written(const program *code, int tensor_index)
{
    for (int i = 0; i < code->op_count; i++) {
        operand operands[OPERAND_LIMIT];
        for (int n = op_operands(&code->ops[i], operands) - 1; n >= 0; n--)
            if (operands[n].view->tensor == tensor_index && operands[n].access & ACCESS_WRITE)
                return true;
    }
    return false;
}

static void write_inputs(backend *device, const case_builder *b)
{
    const input_contents *inputs = (const input_contents *)b->contents.data;
    for (size_t n = 0; n < b->contents.size / sizeof *inputs; n++) {
        const input_contents *input = &inputs[n];
        if (input->whole.type == TYPE_I32) {
            assert_ok(device->calls->write(device, input->whole, input->values, &test_error));
            continue;
        }
        float *values = input->values;
        if (!is_written(&b->code, input->whole.tensor))
            for (size_t i = (size_t)input->rows * input->whole.cols; i < view_extent(input->whole);)
                values[i++] = NAN;
        assert_ok(backend_write_floats(device, input->whole, values, &test_error));
    }
}

static void build_and_run(backend *device, case_builder *b, void (*build)(case_builder *b))
{
    b->types = b->code.policy = device->policy;
    build(b);
    const view totals = case_output(b, b->types.precise, 1, 1);
    assert_ok(program_validate(&b->code, &test_error));
    assert_ok(device->calls->prepare(device, &b->code, &test_error));
    for (int i = 0; i < b->code.weight_count; i++) {
        if (b->code.weights[i].format == WEIGHT_BLOCKS)
            load_random_blocks(device, i, b->code.weights[i]);
        else
            load_random_weight(device, i, b->code.weights[i], b->weight_mean);
    }

    bool repeat = true;
    for (int attempt = 0; repeat; attempt++) {
        assert_in_range(attempt, 0, REPEAT_LIMIT);
        double ignored[TOTALS_LIMIT];
        write_inputs(device, b);
        assert_ok(device->calls->run(device, program_since(&b->code, 0), &test_error));
        assert_ok(device->calls->submit(device, totals, &test_error));
        assert_ok(device->calls->wait(device, ignored, &repeat, &test_error));
    }
}

static double difference(backend *const devices[2], const view views[2])
{
    const size_t count = (size_t)views[0].rows * views[0].cols;
    float *values = calloc(2 * count, sizeof *values);
    for (size_t side = 0; side < 2; side++)
        assert_ok(
            backend_read_floats(devices[side], views[side], values + side * count, &test_error));
    const double result = relative_error(values + count, values, count);
    free(values);
    return result;
}

/* Compares each output, then its whole tensor, for stray writes. Side 0 is the reference. */
static int count_differences(backend *const devices[2], const case_builder sides[2], int index,
                             double bound)
{
    const op *tested = &sides[1].code.ops[index];
    operand operands[2][OPERAND_LIMIT];
    op_operands(&sides[0].code.ops[index], operands[0]);
    const int count = op_operands(tested, operands[1]);
    int failures = 0;
    for (int n = 0; n < count; n++) {
        const char *name = operands[1][n].name;
        if (!(operands[1][n].access & ACCESS_WRITE) || strstr(name, "scratch") ||
            strstr(name, "_cache"))
            continue;
        const view views[2] = {*operands[0][n].view, *operands[1][n].view};
        const view wholes[2] = {sides[0].code.tensors[views[0].tensor].whole,
                                sides[1].code.tensors[views[1].tensor].whole};
        const double inside = difference(devices, views), around = difference(devices, wholes);
        if (!(inside <= bound && around <= bound)) {
            print_error("op %d, %s [%d, %d]: error %.3g, and %.3g with its surroundings\n", index,
                        name, views[1].rows, views[1].cols, inside, around);
            failures++;
        }
    }
    return failures;
}

void check_program(const backend_under_test *tested, void (*build)(case_builder *b))
{
    backend *devices[2] = {nullptr, tested->open(tested->context)};
    assert_ok(reference_backend_open(&devices[0], &test_error));
    case_builder sides[2] = {{.serving = tested->serving}, {.serving = tested->serving}};
    for (int side = 0; side < 2; side++)
        build_and_run(devices[side], &sides[side], build);

    int failures = 0;
    for (int i = 0; i < sides[0].code.op_count; i++)
        failures += count_differences(devices, sides, i, tested->bound);
    if (failures > 0)
        print_error("on %s, with the bound %g\n", devices[1]->description, tested->bound);
    for (int side = 0; side < 2; side++) {
        backend_close(devices[side]);
        program_free(&sides[side].code);
        buffer_free(&sides[side].contents);
        arena_free(&sides[side].pool);
    }
    assert_int_equal(failures, 0);
}
