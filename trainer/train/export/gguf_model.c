/* A merged model as one GGUF file. */
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "formats/weights.h"
#include "model/gguf_config.h"
#include "text/gguf_tokenizer.h"
#include "train/export/merge.h"

#include <stdlib.h>
#include <strings.h>

static const export_type types[] = {
    {"F32", 0, WEIGHT_F32, WEIGHT_F32, WEIGHT_F32, nullptr},
    {"F16", 1, WEIGHT_F16, WEIGHT_F16, WEIGHT_F16, "F32"},
    {"BF16", 32, WEIGHT_BF16, WEIGHT_BF16, WEIGHT_BF16, "F16"},
    {"Q8_0", 7, WEIGHT_Q8_0, WEIGHT_Q8_0, WEIGHT_Q8_0, "F16"},
    {"Q4_0", 2, WEIGHT_Q4_0, WEIGHT_Q6_K, WEIGHT_Q4_0, "Q8_0"},
    {"Q4_K_M", 15, WEIGHT_Q4_K, WEIGHT_Q6_K, WEIGHT_Q6_K, "Q8_0"},
};

status export_type_find(const char *name, const export_type **out, error *err)
{
    for (*out = types; *out < types + COUNT_OF(types); (*out)++)
        if (strcasecmp((*out)->name, name) == 0)
            return OK;
    *out = nullptr;
    return error_set(err, ERR_USAGE,
                     "--quant %.40s is not offered; choose F16, BF16, F32, Q8_0, Q4_0 or Q4_K_M",
                     name);
}

/* The layers that llama.cpp's _M types favour: the first and last eighths, and every third between.
 */
static bool is_favoured(int layer, int count)
{
    return layer < count / 8 || layer >= 7 * count / 8 || (layer - count / 8) % 3 == 2;
}

/* As llama-quantize chooses. A row that a format's blocks do not fill gets a finer format. */
static weight_format choose_format(const merger *m, const export_type *type, tensor_id id)
{
    const int cols = tensor_size(m->shape, id).in;
    if (cols == 0)
        return WEIGHT_F32;
    weight_format format = type->usual;
    if (id.module == MODULE_HEAD || (id.module == MODULE_EMBEDDING && m->tied))
        format = type->head;
    else if ((id.module == PROJECTION_V || id.module == PROJECTION_DOWN) &&
             is_favoured(id.layer, m->shape->layer_count))
        format = type->sensitive;
    if (cols % weight_block_values(format) != 0)
        format = format == WEIGHT_Q4_K ? WEIGHT_Q5_0 : WEIGHT_Q8_0;
    return cols % weight_block_values(format) == 0 ? format : WEIGHT_F16;
}

/* llama.cpp stops at three named tokens, and at those that it knows by their text. Ollama also
 * reads the list. */
static status add_stops(const export_model *model, json_t *metadata, error *err)
{
    static const char *const keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};
    const int vocabulary = store_architecture(model->weights)->vocabulary;
    stop_tokens stops = {};
    stop_tokens_add(&stops, model->eos);
    stop_tokens_add(&stops, model->terminator);
    for (int i = 0; i < model->stops.count; i++)
        if (model->stops.ids[i] < vocabulary)
            stop_tokens_add(&stops, model->stops.ids[i]);
    int failures = 0;
    for (size_t i = 0; i < MIN(COUNT_OF(keys), (size_t)stops.count); i++)
        failures |= json_object_set_new(metadata, keys[i], json_integer(stops.ids[i]));
    if (stops.count > 1)
        failures |= json_object_set_new(metadata, "tokenizer.ggml.eos_token_ids",
                                        stop_tokens_to_json(&stops));
    return failures ? error_memory(err, "describing the model") : OK;
}

static status add_tokenizer(const export_model *model, json_t *metadata, error *err)
{
    if (!model->special) {
        log_warning("the model has no tokenizer, so llama.cpp can run this GGUF on token ids only");
        return json_object_set_new(metadata, "tokenizer.ggml.model", json_string("none")) == 0
                   ? OK
                   : error_memory(err, "describing the model");
    }
    json_t *files = nullptr;
    status st = export_text_json(model, &files, err);
    if (st == OK)
        st = tokenizer_files_to_gguf((model_files){model->source->place.path.text, .made = files},
                                     (size_t)store_architecture(model->weights)->vocabulary,
                                     metadata, err);
    json_decref(files);
    /* Unlike transformers, llama.cpp and Ollama would add it to rendered chat too. */
    if (st == OK && model->omits_bos &&
        json_object_set_new(metadata, "tokenizer.ggml.add_bos_token", json_false()) != 0)
        st = error_memory(err, "describing the model");
    return st == OK ? add_stops(model, metadata, err) : st;
}

typedef struct {
    merger *m;
    json_t *metadata;
    rope_divisors divisors;
    gguf_tensor tensors[MODEL_TENSOR_LIMIT + 1]; /* the merger's, and then the divisors */
    module_path names[MODEL_TENSOR_LIMIT];
    size_t count, bytes;
    file_writer writer;
} writing;

static void list_tensors(writing *self, const export_type *type)
{
    const merger *m = self->m;
    for (int i = 0; i < m->count; i++) {
        const matrix_size size = tensor_size(m->shape, m->ids[i]);
        self->names[i] = tensor_gguf_name(m->shape, m->ids[i]);
        gguf_tensor *entry = &self->tensors[self->count++];
        *entry = (gguf_tensor){self->names[i].text, choose_format(m, type, m->ids[i]),
                               size.in ? 2 : 1, .rows = size.in ? (size_t)size.out : 1,
                               .cols = (size_t)(size.in ? size.in : size.out)};
        entry->bytes = weight_values_bytes(entry->format, entry->rows * entry->cols);
        self->bytes += entry->bytes;
    }
    if (self->divisors.count > 0)
        self->tensors[self->count++] = (gguf_tensor){GGUF_ROPE_DIVISORS, WEIGHT_F32, 1, .rows = 1,
                                                     .cols = (size_t)self->divisors.count};
}

static status write_model(writing *self, const export_model *model, const export_type *type,
                          const char *path, error *err)
{
    TRY(merger_open(model, path, true, &self->m, err));
    self->metadata = json_pack("{ss si si}", "general.type", "model", "general.file_type",
                               type->file_type, "general.quantization_version", 2);
    if (!self->metadata)
        return error_memory(err, "describing the model");
    TRY(gguf_config_write(self->m->shape, self->metadata, &self->divisors, err));
    TRY(add_tokenizer(model, self->metadata, err));
    list_tensors(self, type);
    TRY(merger_check_room(self->m, self->bytes, err));

    TRY(file_create(path, &self->writer, err));
    FILE *stream = self->writer.stream;
    gguf_write_header(stream, self->metadata, self->tensors, self->count);
    for (int i = 0; i < self->m->count; i++) {
        TRY(merger_write(self->m, self->m->ids[i], self->tensors[i].format, stream, err));
        gguf_write_padding(stream, self->tensors[i].bytes);
    }
    const size_t divisor_bytes = (size_t)self->divisors.count * sizeof(float);
    fwrite(self->divisors.values, 1, divisor_bytes, stream);
    gguf_write_padding(stream, divisor_bytes);
    return file_commit(&self->writer, err);
}

status export_gguf(const export_model *model, const export_type *type, const char *path, error *err)
{
    writing *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "exporting");
    const status st = write_model(self, model, type, path, err);
    file_abandon(&self->writer);
    json_decref(self->metadata);
    free(self->m);
    free(self);
    return st;
}
