/* A merged model as a Hugging Face folder. */
#include "base/json.h"
#include "base/numbers.h"
#include "formats/safetensors.h"
#include "formats/shards.h"
#include "formats/weights.h"
#include "train/export/merge.h"

#include <stdlib.h>

static const struct {
    stored_type type;
    const char *dtype;
} float_types[] = {[WEIGHT_F32] = {STORED_F32, "float32"},
                   [WEIGHT_F16] = {STORED_F16, "float16"},
                   [WEIGHT_BF16] = {STORED_BF16, "bfloat16"}};

typedef struct {
    merger *m;
    weight_format format;
    stored_tensor tensors[MODEL_TENSOR_LIMIT]; /* each one's `data` points to its tensor_id */
    module_path names[MODEL_TENSOR_LIMIT];
} writing;

static status write_tensor(void *context, const stored_tensor *entry, FILE *stream, error *err)
{
    writing *self = context;
    return merger_write(self->m, *(const tensor_id *)entry->data, self->format, stream, err);
}

static status write_weights(writing *self, error *err)
{
    merger *m = self->m;
    size_t values = 0;
    for (int i = 0; i < m->count; i++) {
        const matrix_size size = tensor_size(m->shape, m->ids[i]);
        self->names[i] = tensor_name(m->shape, m->ids[i]);
        self->tensors[i] = (stored_tensor){self->names[i].text,
                                           float_types[self->format].type,
                                           size.in ? 2 : 1,
                                           {(size_t)size.out, (size_t)size.in},
                                           .data = &m->ids[i]};
        values += (size_t)size.out * MAX(size.in, 1);
    }
    TRY(merger_check_room(m, weight_values_bytes(self->format, values), err));
    return safetensors_stream(m->path, self->tensors, (size_t)m->count,
                              &(metadata_entry){"format", "pt"}, 1,
                              (tensor_source){write_tensor, self}, err);
}

/* Readers before transformers 5 know only rope_theta and rope_scaling, and would silently use their
 * defaults; so both spellings are written. */
static int spell_rope_twice(json_t *config, const architecture *shape)
{
    json_t *own = rotary_parameters(config);
    json_t *parameters = own ? json_copy(own) : json_object();
    const bool is_scaled = strcmp(rotary_type(own), "default") != 0;
    int failures = json_object_set_new(parameters, "rope_type", json_string(rotary_type(own)));
    failures |= json_object_set_new(parameters, "rope_theta", json_real(shape->rotary.theta));
    failures |= json_object_set_new(config, "rope_theta", json_real(shape->rotary.theta));
    failures |= json_object_set(config, "rope_scaling", is_scaled ? parameters : json_null());
    return failures | json_object_set_new(config, "rope_parameters", parameters);
}

static int update_config(const writing *self, json_t *config)
{
    const export_model *model = self->m->model;
    const char *dtype = float_types[self->format].dtype;
    json_object_del(config, "quantization_config");
    json_object_del(config, "_name_or_path");
    return spell_rope_twice(config, self->m->shape) |
           json_object_update_new(config,
                                  json_pack("{ss ss sb sb}", "dtype", dtype, "torch_dtype", dtype,
                                            "tie_word_embeddings", self->m->tied, MERGED_MODEL_KEY,
                                            model->adapter || self->m->shape->is_merged));
}

/* transformers takes its stop tokens from here. */
static int update_generation_config(const writing *self, json_t *config)
{
    const stop_tokens *stops = &self->m->model->stops;
    json_object_del(config, "_from_model_config");
    return stops->count > 0 &&
           json_object_set_new(config, "eos_token_id", stop_tokens_to_json(stops));
}

static status write_changed(const writing *self, const char *folder, const char *name,
                            int (*change)(const writing *, json_t *), error *err)
{
    file_path path;
    json_t *own;
    TRY(path_format(&path, err, "%s/%s", folder, name));
    TRY(read_optional_json(model_source_files(self->m->model->source), name, &own, err));
    json_t *copy = own ? json_copy(own) : json_object();
    const status st =
        json_write_file(path.text, copy && change(self, copy) == 0 ? copy : nullptr, err);
    json_decref(copy);
    json_decref(own);
    return st;
}

static status write_folder(writing *self, const export_model *model, const char *folder, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/" WEIGHTS_FILE, folder));
    TRY(merger_open(model, path.text, false, &self->m, err));
    TRY(write_changed(self, folder, "config.json", update_config, err));
    TRY(write_changed(self, folder, "generation_config.json", update_generation_config, err));
    return write_weights(self, err);
}

status export_merged(const export_model *model, weight_format format, const char *folder,
                     error *err)
{
    writing *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "exporting");
    self->format = format;
    const status st = write_folder(self, model, folder, err);
    free(self->m);
    free(self);
    return st;
}
