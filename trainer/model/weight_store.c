#include "model/weight_store.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/system.h"
#include "formats/safetensors.h"
#include "formats/weights.h"

#include <math.h>
#include <stdlib.h>

/* Random matrices repeat a pool of values, from a place that depends on their name. The length is
 * prime, so rows do not repeat with it. */
constexpr int RANDOM_POOL = 262147;

struct weight_store {
    const architecture *shape;
    store_options options;
    safetensors *files;
    weight_matrix embedding, head; /* without data when random */
    char *random_pool;             /* RANDOM_POOL values and one row more, in the declared format */
};

static const stored_tensor *find(const weight_store *self, int layer, const char *module,
                                 const char *suffix)
{
    char name[sizeof(module_path) + 16];
    snprintf(name, sizeof name, "%s.%s", module_path_of(self->shape, layer, module).text, suffix);
    return safetensors_find(self->files, name);
}

static weight_format format_of(const stored_tensor *stored)
{
    return stored->type == STORED_F32   ? WEIGHT_F32
           : stored->type == STORED_F16 ? WEIGHT_F16
                                        : WEIGHT_BF16;
}

/* `size.in` is 0 for a vector. */
static status check_tensor(const weight_store *self, int layer, const char *module,
                           const char *suffix, matrix_size size, error *err)
{
    const stored_tensor *stored = find(self, layer, module, suffix);
    if (!stored)
        return error_set(err, ERR_INPUT,
                         "%s: the weights lack %s.%s, which config.json calls for; the two must "
                         "come from one model",
                         self->options.folder, module_path_of(self->shape, layer, module).text,
                         suffix);
    if (stored->type != STORED_F32 && stored->type != STORED_F16 && stored->type != STORED_BF16)
        return error_set(err, ERR_UNSUPPORTED, "%s: %s is %s; use a model in F32, F16 or BF16",
                         stored->file, stored->name, stored->type_name);
    const stored_tensor wanted = {.dims = size.in ? 2 : 1, .shape = {size.out, size.in}};
    if (stored->dims != wanted.dims ||
        memcmp(stored->shape, wanted.shape, wanted.dims * sizeof *wanted.shape) != 0)
        return error_set(err, ERR_INPUT,
                         "%s: %s has the shape %s, but config.json calls for %s; the two must come "
                         "from one model",
                         stored->file, stored->name, stored_shape_text(stored).text,
                         stored_shape_text(&wanted).text);
    return OK;
}

static status check_layer(const weight_store *self, int layer, error *err)
{
    const module_names *names = self->shape->names;
    const layer_spec *spec = &self->shape->layers[layer];
    const matrix_size norm = {self->shape->hidden, 0}, head_norm = {spec->heads.size, 0};
    TRY(check_tensor(self, layer, names->attention_norm, "weight", norm, err));
    TRY(check_tensor(self, layer, names->mlp_norm, "weight", norm, err));
    if (spec->qk_norm) {
        TRY(check_tensor(self, layer, names->q_norm, "weight", head_norm, err));
        TRY(check_tensor(self, layer, names->k_norm, "weight", head_norm, err));
    }
    for (int kind = 0; kind < MATMUL_COUNT; kind++) {
        for (projection p = matmul_projections[kind].first; p < matmul_projections[kind].end; p++) {
            const char *module = names->projections[p];
            const matrix_size size = projection_size(self->shape, layer, p);
            const stored_tensor *bias = find(self, layer, module, "bias");
            TRY(check_tensor(self, layer, module, "weight", size, err));
            if (spec->biased[kind])
                TRY(check_tensor(self, layer, module, "bias", (matrix_size){size.out, 0}, err));
            else if (bias)
                return error_set(err, ERR_INPUT,
                                 "%s has %s, but config.json calls for no such bias", bias->file,
                                 bias->name);
        }
    }
    return OK;
}

static weight_matrix matrix_of(const weight_store *self, int layer, const char *module,
                               matrix_size size)
{
    const stored_tensor *stored = self->files ? find(self, layer, module, "weight") : nullptr;
    const weight_format format = stored ? format_of(stored) : self->shape->declared_format;
    return (weight_matrix){
        {format, format, size.out, .cols = size.in}, stored ? stored->data : nullptr, nullptr};
}

static status open_files(weight_store *self, error *err)
{
    const architecture *shape = self->shape;
    const module_names *names = shape->names;
    const matrix_size table = {shape->vocabulary, shape->hidden};
    TRY(safetensors_open(self->options.folder, &self->files, err));
    for (int layer = 0; layer < shape->layer_count; layer++)
        TRY(check_layer(self, layer, err));
    const stored_tensor *extra = find(self, shape->layer_count, names->mlp_norm, "weight");
    if (extra)
        return error_set(err, ERR_INPUT, "%s has %s, but config.json calls for only %d layers",
                         extra->file, extra->name, shape->layer_count);
    TRY(check_tensor(self, -1, names->final_norm, "weight", (matrix_size){shape->hidden, 0}, err));

    /* Of a tied pair, either may be the one that was saved. Where both were, each is used. */
    const bool has_head = find(self, -1, names->head, "weight");
    const bool has_embedding = find(self, -1, names->embedding, "weight");
    const char *head = shape->tied_head && !has_head ? names->embedding : names->head;
    const char *embedding = shape->tied_head && !has_embedding ? head : names->embedding;
    TRY(check_tensor(self, -1, embedding, "weight", table, err));
    TRY(check_tensor(self, -1, head, "weight", table, err));
    self->embedding = matrix_of(self, -1, embedding, table);
    self->head = matrix_of(self, -1, head, table);
    return OK;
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
    self->embedding = self->head =
        matrix_of(self, -1, shape->names->head, (matrix_size){shape->vocabulary, shape->hidden});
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
    const status st = options->folder ? open_files(self, err) : open_random(self, err);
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
    safetensors_close(self->files);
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
    uint64_t hash = hash_bytes(f32_bits(self->shape->norm_epsilon), rotary->frequencies,
                               (size_t)rotary->size / 2 * sizeof(float));
    for (size_t i = 0; self->files && i < safetensors_count(self->files); i++) {
        const stored_tensor *stored = safetensors_at(self->files, i);
        const size_t sample = MIN(stored->bytes, 4096);
        hash = hash_bytes(hash_combine(hash, stored->bytes), stored->data, sample);
        hash = hash_bytes(hash, (const char *)stored->data + stored->bytes - sample, sample);
    }
    return hash;
}

static int list_parts(const weight_store *self, int layer, matmul_kind kind,
                      weight_matrix parts[LORA_PART_LIMIT])
{
    if (layer == HEAD_LAYER) {
        parts[0] = self->head;
        return 1;
    }
    int count = 0;
    for (projection p = matmul_projections[kind].first; p < matmul_projections[kind].end; p++)
        parts[count++] = matrix_of(self, layer, self->shape->names->projections[p],
                                   projection_size(self->shape, layer, p));
    return count;
}

static bool is_quantized(const weight_store *self, int layer)
{
    return self->options.quantize && layer != HEAD_LAYER;
}

weight_shape store_matmul_shape(const weight_store *self, int layer, matmul_kind kind)
{
    weight_matrix parts[LORA_PART_LIMIT] = {};
    const int count = list_parts(self, layer, kind, parts);
    const int cols = parts[0].shape.cols;
    weight_shape joined = {.format = parts[0].shape.format, .cols = ROUND_UP(cols, WIDTH_UNIT)};
    for (int n = 0; n < count; n++) {
        joined.rows += ROUND_UP(parts[n].shape.rows, WIDTH_UNIT);
        if (parts[n].shape.format != joined.format)
            joined.format = WEIGHT_F32;
    }
    joined.scale_format = joined.format;
    /* Where NF4's blocks would straddle rows, its values are kept decoded. */
    if (is_quantized(self, layer))
        joined.format = cols % NF4_BLOCK == 0 ? WEIGHT_NF4 : WEIGHT_F32;
    return joined;
}

static void fill_randomly(const weight_store *self, weight_shape shape, uint64_t seed, char *out)
{
    const size_t total = weight_data_bytes(shape);
    const size_t pool = weight_values_bytes(shape.format, RANDOM_POOL);
    size_t from = weight_values_bytes(shape.format, hash_combine(0, seed) % RANDOM_POOL);
    for (size_t done = 0; done < total; done += pool - from, from = 0)
        memcpy(out + done, self->random_pool + from, MIN(pool - from, total - done));
}

/* Replaces each value by the one that NF4 gives it. */
static status round_to_nf4(float *values, size_t count, int threads, error *err)
{
    uint8_t *codes = malloc(count / 2 + 1);
    float *scales = calloc(DIVIDE_UP(count, NF4_BLOCK), sizeof *scales);
    const bool allocated = codes && scales;
    if (allocated) {
        nf4_quantize(WEIGHT_F32, values, count, codes, scales, threads);
        for (size_t i = 0; i < count; i++)
            values[i] = nf4_value(codes, WEIGHT_F32, scales, i);
    }
    free(codes);
    free(scales);
    return allocated ? OK : error_memory(err, "quantizing weights");
}

/* Puts `part` into `joined` from `first_row` on. The data of `joined` starts as zeros. */
static status place_part(const weight_store *self, weight_matrix part, bool quantize,
                         const weight_matrix *joined, int first_row, error *err)
{
    const weight_shape to = joined->shape;
    const size_t cols = (size_t)part.shape.cols, count = part.shape.rows * cols;
    const size_t first = (size_t)first_row * to.cols;
    const bool packs = to.format == WEIGHT_NF4, rounds = quantize && !packs;
    float *wide = nullptr;
    status st = OK;
    if (rounds || part.shape.format != to.scale_format) {
        wide = calloc(count, sizeof *wide);
        if (!wide)
            return error_memory(err, "converting weights");
        floats_decode(part.shape.format, part.data, count, wide);
        part.shape.format = WEIGHT_F32;
        part.data = wide;
        st = rounds ? round_to_nf4(wide, count, self->options.threads, err) : OK;
    }
    uint8_t *data = (uint8_t *)joined->data + weight_values_bytes(to.format, first);
    if (packs) {
        nf4_quantize(part.shape.format, part.data, count, data,
                     (char *)joined->scales +
                         weight_values_bytes(to.scale_format, first / NF4_BLOCK),
                     self->options.threads);
    } else {
        for (size_t row = 0; row < (size_t)part.shape.rows; row++)
            memcpy(data + weight_values_bytes(to.format, row * to.cols),
                   (const char *)part.data + weight_values_bytes(to.format, row * cols),
                   weight_values_bytes(to.format, cols));
    }
    free(wide);
    return st;
}

static status load_parts(const weight_store *self, const weight_matrix *parts, int count,
                         weight_shape shape, bool quantize, backend *device, int weight, error *err)
{
    const weight_shape only = parts[0].shape;
    if (count == 1 && !quantize && only.rows == shape.rows && only.cols == shape.cols)
        return device->calls->load_weight(device, weight, &parts[0], err);

    const size_t data_bytes = weight_data_bytes(shape);
    char *memory = calloc(data_bytes + weight_scale_bytes(shape), 1);
    if (!memory)
        return error_memory(err, "loading weights");
    const weight_matrix joined = {shape, memory, memory + data_bytes};
    status st = OK;
    for (int n = 0, row = 0; st == OK && n < count; n++) {
        st = place_part(self, parts[n], quantize, &joined, row, err);
        row += ROUND_UP(parts[n].shape.rows, WIDTH_UNIT);
    }
    if (st == OK)
        st = device->calls->load_weight(device, weight, &joined, err);
    free(memory);
    return st;
}

status store_load_matmul(const weight_store *self, int layer, matmul_kind kind, backend *device,
                         int weight, error *err)
{
    weight_matrix parts[LORA_PART_LIMIT] = {};
    char *made[LORA_PART_LIMIT] = {};
    const int count = list_parts(self, layer, kind, parts);
    status st = OK;
    for (int n = 0; n < count && !self->files; n++) {
        parts[n].data = made[n] = malloc(weight_data_bytes(parts[n].shape));
        if (made[n])
            fill_randomly(self, parts[n].shape, (uint64_t)weight * LORA_PART_LIMIT + n, made[n]);
        else
            st = error_memory(err, "making random weights");
    }
    if (st == OK)
        st = load_parts(self, parts, count, store_matmul_shape(self, layer, kind),
                        is_quantized(self, layer), device, weight, err);
    for (int n = 0; n < count; n++) {
        if (self->files)
            file_release_pages(parts[n].data, weight_data_bytes(parts[n].shape));
        free(made[n]);
    }
    return st;
}

status store_read_vector(const weight_store *self, int layer, const char *module,
                         const char *suffix, int count, float *out, error *err)
{
    if (!self->files) {
        random_stream random = {.seed = hash_bytes((uint64_t)layer, module, strlen(module))};
        for (int i = 0; i < count; i++)
            out[i] = (float)((strcmp(suffix, "bias") != 0) + 0.1 * random_normal(&random));
        return OK;
    }
    const stored_tensor *stored = find(self, layer, module, suffix);
    floats_decode(format_of(stored), stored->data, (size_t)count, out);
    for (int i = 0; i < count; i++)
        if (!isfinite(out[i]))
            return error_set(err, ERR_INPUT, "%s: %s holds %g; the file is damaged, so replace it",
                             stored->file, stored->name, out[i]);
    return OK;
}

void store_embed(const weight_store *self, int32_t token, float *out)
{
    const weight_shape shape = self->embedding.shape;
    if (self->files) {
        weight_decode_row(&self->embedding, token, out);
        return;
    }
    const size_t first = (size_t)token * shape.cols % RANDOM_POOL;
    floats_decode(shape.format, self->random_pool + weight_values_bytes(shape.format, first),
                  (size_t)shape.cols, out);
}

static const char *row_data(const weight_matrix *table, int row)
{
    return (const char *)table->data +
           weight_values_bytes(table->shape.format, (size_t)row * table->shape.cols);
}

static double row_norm(const weight_matrix *table, int row)
{
    double sum = 0;
    for (size_t col = 0; col < (size_t)table->shape.cols; col++) {
        float value;
        floats_decode(table->shape.format,
                      row_data(table, row) + weight_values_bytes(table->shape.format, col), 1,
                      &value);
        sum += (double)value * value;
    }
    return sqrt(sum);
}

/* Special tokens are numbered together, so a row's twins are among its neighbours. */
static bool row_is_untrained(const weight_matrix *table, int row)
{
    const int samples = 32, neighbours = 256, rows = table->shape.rows;
    double typical = 0;
    for (int i = 0; i < samples; i++)
        typical += row_norm(table, (int)((int64_t)rows * i / samples)) / samples;
    if (row_norm(table, row) < 1e-3 * typical)
        return true;
    const size_t bytes = weight_values_bytes(table->shape.format, (size_t)table->shape.cols);
    for (int other = MAX(0, row - neighbours); other < MIN(rows, row + neighbours); other++)
        if (other != row && memcmp(row_data(table, other), row_data(table, row), bytes) == 0)
            return true;
    return false;
}

bool store_token_is_untrained(const weight_store *self, int32_t token)
{
    return self->files &&
           (row_is_untrained(&self->embedding, token) || row_is_untrained(&self->head, token));
}
