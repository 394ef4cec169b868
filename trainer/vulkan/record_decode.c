/* Decodes a piece of a weight into scratch memory, for a dense matmul to take. */
#include "base/numbers.h"
#include "formats/weights.h"
#include "vulkan/launch.h"

constexpr size_t QUAD_BYTES = 16;

static_assert(FORMAT_Q8_0 == WEIGHT_Q8_0 && FORMAT_IQ4_XS == WEIGHT_IQ4_XS);
/* A block's size is even, so runs that are end to end all start on a quad. */
static_assert(WIDTH_UNIT % (QUAD_BYTES / 2) == 0);

static size_t group_count(const launch *work, size_t values)
{
    return DIVIDE_UP(values / 8, DECODE_ITEMS * launch_threads(work));
}

static void record_nf4(recorder *r, const device_weight *weight, const weight_piece *piece,
                       gpu_range decoded)
{
    const matmul_arguments arguments = {
        .rows = (word)piece->rows, .cols = (word)weight->shape.cols, .weight_scale = weight->scale};
    launch work = launch_plain(r, "decode", MODE_FORWARD, WIDE_THREADS);
    work.key.constants[ID_WEIGHT_FORMAT] = FORMAT_NF4;
    work.key.constants[ID_SCALE_FORMAT] = weight->shape.scale_format;
    bind_range(&work, MATMUL_WEIGHT, piece->data, ACCESS_READ);
    bind_range(&work, MATMUL_WEIGHT_SCALES, piece->scales, ACCESS_READ);
    bind_range(&work, MATMUL_OUTPUT, decoded, ACCESS_WRITE);
    launch_finish(r, &work, group_count(&work, (size_t)piece->rows * weight->shape.cols),
                  &arguments, sizeof arguments);
}

/* A launch for each run. They fill different rows, so no barrier comes between them. */
static void record_runs(recorder *r, const device_weight *weight, const weight_piece *piece,
                        gpu_range decoded)
{
    const weight_shape shape = piece_shape(weight->shape, piece);
    size_t read = 0, written = 0;
    for (int i = 0; i < WEIGHT_RUN_LIMIT && shape.runs[i].rows > 0; i++) {
        const weight_format format = shape.runs[i].format;
        const size_t values = (size_t)shape.runs[i].rows * shape.cols;
        const size_t bytes = weight_values_bytes(format, values), lead = read % LAYOUT_ALIGNMENT;
        const size_t made = weight_values_bytes((weight_format)r->target->operand, values);
        const size_t block_values = weight_block_values(format);
        const decode_arguments arguments = {(word)(lead / QUAD_BYTES), (word)(bytes / QUAD_BYTES),
                                            (word)(values / 8), weight->scale};
        launch work = launch_plain(r, "decode_blocks", MODE_FORWARD, NARROW_THREADS);
        work.key.constants[ID_WEIGHT_FORMAT] = format;
        work.key.constants[ID_BLOCK_VALUES] = (uint32_t)block_values;
        work.key.constants[ID_BLOCK_BYTES] = (uint32_t)weight_values_bytes(format, block_values);
        bind_range(&work, MATMUL_WEIGHT, range_part(piece->data, read - lead, lead + bytes),
                   ACCESS_READ);
        bind_range(&work, MATMUL_OUTPUT, range_part(decoded, written, made), ACCESS_WRITE);
        launch_finish(r, &work, group_count(&work, values), &arguments, sizeof arguments);
        read += bytes;
        written += made;
    }
}

gpu_range record_decode(recorder *r, const device_weight *weight, const weight_piece *piece)
{
    const size_t bytes = weight_values_bytes((weight_format)r->target->operand,
                                             (size_t)piece->rows * weight->shape.cols);
    const gpu_range decoded = range_part(r->memory->decoded, 0, bytes);
    if (weight->shape.format == WEIGHT_NF4)
        record_nf4(r, weight, piece, decoded);
    else
        record_runs(r, weight, piece, decoded);
    return decoded;
}
