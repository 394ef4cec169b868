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
    for (int i = 0; i < b->code.weight_count; i++)
        load_random_weight(device, i, b->code.weights[i], b->weight_mean);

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
