#include "model/weight_store.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/system.h"
#include "formats/weights.h"

#include <math.h>
#include <stdlib.h>

/* Random matrices repeat a pool of values, from a place that depends on the tensor. The length is
 * prime, so rows do not repeat with it. */
constexpr int RANDOM_POOL = 262147;

struct weight_store {
    const architecture *shape;
    store_options options;
    weight_files *files;         /* nullptr for random weights */
    held_matrix embedding, head; /* with files */
    float *row;                  /* with files: scratch memory for a row of either */
    char *random_pool;           /* RANDOM_POOL values and one row more, in the declared format */
};

static status open_files(weight_store *self, error *err)
{
    self->row = calloc((size_t)self->shape->hidden, sizeof *self->row);
    if (!self->row)
        return error_memory(err, "opening the weights");
    TRY(weight_files_open(self->options.source, self->shape, &self->files, err));
    TRY(weight_files_read(self->files, (tensor_id){NO_LAYER, MODULE_EMBEDDING, false},
                          &self->embedding, err));
    return weight_files_read(self->files, (tensor_id){NO_LAYER, MODULE_HEAD, false}, &self->head,
                             err);
}

static status open_random(weight_store *self, error *err)
{
    const architecture *shape = self->shape;
    const size_t count = (size_t)RANDOM_POOL + shape->hidden;
    self->random_pool = malloc(weight_values_bytes(shape->declared_format, count));
    if (!self->random_pool)
        return error_memory(err, "making random weights");
    random_stream random = {.seed = 1};
    for (size_t i = 0; i < count; i++) {
        const float value = (float)(random_normal(&random) / sqrt(shape->hidden));
        floats_encode(shape->declared_format, &value, 1,
                      self->random_pool + weight_values_bytes(shape->declared_format, i));
    }
    return OK;
}

status weight_store_open(const architecture *shape, const store_options *options,
                         weight_store **out, error *err)
{
    weight_store *self = *out = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening the weights");
    self->shape = shape;
    self->options = *options;
    self->options.threads = options->threads > 0 ? options->threads : system_default_threads();
    if (!options->source && shape->saved_as_nf4)
        self->options.rounding = BASE_NF4;
    const status st = options->source ? open_files(self, err) : open_random(self, err);
    if (st != OK) {
        weight_store_close(self);
        *out = nullptr;
    }
    return st;
}

void weight_store_close(weight_store *self)
{
    if (!self)
        return;
    held_release(&self->embedding);
    held_release(&self->head);
    weight_files_close(self->files);
    free(self->row);
    free(self->random_pool);
    free(self);
}

const architecture *store_architecture(const weight_store *self)
{
    return self->shape;
}

uint64_t store_fingerprint(const weight_store *self)
{
    const rotary_spec *rotary = &self->shape->rotary;
    const uint64_t hash = hash_bytes(f32_bits(self->shape->norm_epsilon), rotary->frequencies,
                                     (size_t)rotary->size / 2 * sizeof(float));
    return self->files ? weight_files_fingerprint(self->files, hash) : hash;
}

bool store_is_ready_made(const weight_store *self)
{
    return self->files && (self->options.source->file || self->shape->saved_as_nf4);
}

static weight_shape stored_shape(const weight_store *self, tensor_id id)
{
    if (self->files)
        return weight_files_shape(self->files, id);
    const matrix_size size = tensor_size(self->shape, id);
    const weight_format format = self->shape->declared_format;
    return (weight_shape){format, format, size.out, .cols = MAX(size.in, 1)};
}

/* The format that a tensor is quantized to as it loads, or else WEIGHT_F32. */
static weight_format rounding_of(const weight_store *self, tensor_id id, bool serving_head)
{
    const base_rounding rounding = self->options.rounding;
    if (rounding == BASE_AS_STORED || (self->files && self->options.source->file))
        return WEIGHT_F32;
    if (serving_head)
        return weight_is_float(stored_shape(self, id).format) ? WEIGHT_Q8_0 : WEIGHT_F32;
    if (id.module >= PROJECTION_COUNT || id.is_bias || store_is_ready_made(self))
        return WEIGHT_F32;
    return rounding == BASE_NF4 ? WEIGHT_NF4 : WEIGHT_Q8_0;
}

static status make_random(const weight_store *self, tensor_id id, held_matrix *out, error *err)
{
    const weight_shape shape = stored_shape(self, id);
    TRY(held_create(shape, out, err));
    const uint64_t seed = hash_combine((uint64_t)id.layer, (uint64_t)id.module);
    const size_t total = weight_data_bytes(shape);
    const size_t pool = weight_values_bytes(shape.format, RANDOM_POOL);
    size_t from = weight_values_bytes(shape.format, seed % RANDOM_POOL);
    for (size_t done = 0; done < total; done += pool - from, from = 0)
        memcpy((char *)out->owned + done, self->random_pool + from, MIN(pool - from, total - done));
    return OK;
}

static status read_rounded(const weight_store *self, tensor_id id, bool serving_head,
                           held_matrix *out, error *err)
{
    const weight_format rounding = rounding_of(self, id, serving_head);
    TRY(self->files ? weight_files_read(self->files, id, out, err)
                    : make_random(self, id, out, err));
    return rounding == WEIGHT_F32 ? OK : held_quantize(out, rounding, self->options.threads, err);
}

status store_read_tensor(const weight_store *self, tensor_id id, held_matrix *out, error *err)
{
    return read_rounded(self, id, false, out, err);
}

static int list_parts(int layer, matmul_kind kind, tensor_id parts[WEIGHT_RUN_LIMIT])
{
    if (layer < 0) {
        parts[0] = (tensor_id){NO_LAYER, MODULE_HEAD, false};
        return 1;
    }
    int count = 0;
    for (projection p = matmul_projections[kind].first; p < matmul_projections[kind].end; p++)
        parts[count++] = (tensor_id){layer, p, false};
    return count;
}

weight_shape store_matmul_shape(const weight_store *self, int layer, matmul_kind kind)
{
    tensor_id parts[WEIGHT_RUN_LIMIT];
    weight_shape shapes[WEIGHT_RUN_LIMIT] = {};
    const int count = list_parts(layer, kind, parts);
    for (int n = 0; n < count; n++) {
        const weight_format rounding = rounding_of(self, parts[n], layer == SERVING_HEAD_LAYER);
        shapes[n] = stored_shape(self, parts[n]);
        if (rounding != WEIGHT_F32)
            shapes[n] = held_quantized_shape(shapes[n], rounding);
    }
    return held_joined_shape(shapes, count);
}

status store_load_matmul(const weight_store *self, int layer, matmul_kind kind, backend *device,
                         int weight, error *err)
{
    tensor_id ids[WEIGHT_RUN_LIMIT];
    held_matrix parts[WEIGHT_RUN_LIMIT] = {}, joined = {};
    const int count = list_parts(layer, kind, ids);
    status st = OK;
    for (int n = 0; st == OK && n < count; n++)
        st = read_rounded(self, ids[n], layer == SERVING_HEAD_LAYER, &parts[n], err);
    if (st == OK)
        st = held_join(parts, count, self->options.threads, &joined, err);
    if (st == OK)
        st = device->calls->load_weight(device, weight, &joined.matrix, err);
    for (int n = 0; n < count; n++)
        held_release(&parts[n]);
    held_release(&joined);
    return st;
}

status store_read_vector(const weight_store *self, tensor_id id, float *out, error *err)
{
    const int count = tensor_size(self->shape, id).out;
    if (!self->files) {
        random_stream random = {.seed = hash_combine((uint64_t)id.layer, (uint64_t)id.module)};
        for (int i = 0; i < count; i++)
            out[i] = (float)(!id.is_bias + 0.1 * random_normal(&random));
        return OK;
    }
    held_matrix vector;
    TRY(weight_files_read(self->files, id, &vector, err));
    floats_decode(vector.matrix.shape.format, vector.matrix.data, (size_t)count, out);
    held_release(&vector);
    for (int i = 0; i < count; i++)
        if (!isfinite(out[i]))
            return error_set(err, ERR_INPUT, "%.900s holds %g; the file is damaged, so replace it",
                             weight_files_place(self->files, id).message, out[i]);
    return OK;
}

void store_embed(const weight_store *self, int32_t token, float *out)
{
    if (self->files) {
        weight_decode_row(&self->embedding.matrix, token, out);
        return;
    }
    const weight_format format = self->shape->declared_format;
    const size_t cols = (size_t)self->shape->hidden, first = token * cols % RANDOM_POOL;
    floats_decode(format, self->random_pool + weight_values_bytes(format, first), cols, out);
}

bool store_head_is_tied(const weight_store *self)
{
    const weight_matrix *head = &self->head.matrix, *embedding = &self->embedding.matrix;
    return self->shape->tied_head && head->shape.format == embedding->shape.format &&
           (head->data == embedding->data ||
            memcmp(head->data, embedding->data, weight_data_bytes(head->shape)) == 0);
}

/* `values` is scratch memory for one row. */
static double row_norm(const weight_matrix *table, int row, float *values)
{
    weight_decode_row(table, row, values);
    double sum = 0;
    for (int col = 0; col < table->shape.cols; col++)
        sum += (double)values[col] * values[col];
    return sqrt(sum);
}

/* Special tokens are numbered together, so a row's twins are among its neighbours. */
static bool row_is_untrained(const weight_matrix *table, int row, float *values)
{
    const int samples = 32, neighbours = 256, rows = table->shape.rows;
    double typical = 0;
    for (int i = 0; i < samples; i++)
        typical += row_norm(table, (int)((int64_t)rows * i / samples), values) / samples;
    if (row_norm(table, row, values) < 1e-3 * typical)
        return true;
    const char *data = table->data;
    const size_t bytes = weight_values_bytes(table->shape.format, (size_t)table->shape.cols);
    for (int other = MAX(0, row - neighbours); other < MIN(rows, row + neighbours); other++)
        if (other != row && memcmp(data + other * bytes, data + row * bytes, bytes) == 0)
            return true;
    return false;
}

bool store_token_is_untrained(const weight_store *self, int32_t token)
{
    return self->files && (row_is_untrained(&self->embedding.matrix, token, self->row) ||
                           row_is_untrained(&self->head.matrix, token, self->row));
}
