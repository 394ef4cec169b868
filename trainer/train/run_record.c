#include "train/run_record.h"

#include "base/file.h"
#include "base/json.h"
#include "base/log.h"

status run_record_write(const run_record *self, const char *folder, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/" RUN_RECORD_FILE, folder));
    json_t *stops = stop_tokens_to_json(&self->stops);
    json_t *record = json_pack(
        "{s:i, s:{s:o, s:o, s:o}, s:I, s:b, s:b, s:o, s:s?, s:s?, s:s?, s:O}", "format_version",
        RUN_FORMAT_VERSION, "fingerprints", "weights", json_from_hash(self->weights), "training",
        json_from_hash(self->training), "validation", json_from_hash(self->validation), "started",
        (json_int_t)self->started, "quantized", self->quantized, "plain_text", self->plain_text,
        "stop_tokens", stops, "chat_template", self->chat_template, "bos_token", self->bos_token,
        "eos_token", self->eos_token, "config", self->config);
    const status st = json_write_file(path.text, record, err);
    json_decref(record);
    return st;
}

status run_record_read(const char *folder, run_record *out, error *err)
{
    *out = (run_record){};
    file_path path;
    json_t *record;
    TRY(path_format(&path, err, "%s/" RUN_RECORD_FILE, folder));
    if (!path_is_file(path.text))
        return OK;
    TRY(json_read_object(path.text, &record, err));
    const json_int_t version = json_integer_value(json_member(record, "format_version"));
    if (version != RUN_FORMAT_VERSION || !json_is_object(json_member(record, "config"))) {
        json_decref(record);
        if (version > RUN_FORMAT_VERSION)
            return error_set(err, ERR_UNSUPPORTED,
                             "%s has format version %lld, from a newer Vulkora; upgrade to read it",
                             path.text, (long long)version);
        return error_set(err, ERR_INPUT, "%s is not a Vulkora run's record; move it away",
                         path.text);
    }
    const json_t *hashes = json_member(record, "fingerprints");
    *out = (run_record){.weights = json_to_hash(json_member(hashes, "weights")),
                        .training = json_to_hash(json_member(hashes, "training")),
                        .validation = json_to_hash(json_member(hashes, "validation")),
                        .started = (time_t)json_integer_value(json_member(record, "started")),
                        .quantized = json_is_true(json_member(record, "quantized")),
                        .plain_text = json_is_true(json_member(record, "plain_text")),
                        .chat_template = json_string_value(json_member(record, "chat_template")),
                        .bos_token = json_string_value(json_member(record, "bos_token")),
                        .eos_token = json_string_value(json_member(record, "eos_token")),
                        .config = json_member(record, "config"),
                        .source = record};
    stop_tokens_add_json(&out->stops, json_member(record, "stop_tokens"));
    return OK;
}

void run_record_free(run_record *self)
{
    json_decref(self->source);
    *self = (run_record){};
}

base_rounding run_record_rounding(const run_record *self)
{
    return self->quantized                                           ? BASE_NF4
           : json_is_true(json_member(self->config, "load_in_8bit")) ? BASE_8_BIT
                                                                     : BASE_AS_STORED;
}

void run_record_warn_if_other_base(const run_record *self, uint64_t weights, const char *folder)
{
    if (self->source && self->weights != weights)
        log_warning("the adapter in %s was trained on other weights than these, so it may not work",
                    folder);
}

status run_record_check_unchanged(const run_record *saved, const run_record *now, error *err)
{
    const char *changed = saved->weights != now->weights     ? "the weights of base_model have"
                          : saved->training != now->training ? "the data in datasets has"
                          : saved->validation != now->validation
                              ? "the validation data (test_datasets) has"
                              : nullptr;
    if (changed)
        return error_set(err, ERR_INPUT,
                         "%s changed since the run began; restore that to resume, or choose "
                         "another output_dir",
                         changed);
    return OK;
}
