#include "app/tuned_model.h"

static status open_named_base(tuned_model *self, const char *folder, error *err)
{
    self->adapter_path = folder;
    TRY(peft_read(folder, &self->adapter, err));
    if (!self->adapter.base_model)
        return error_set(err, ERR_INPUT,
                         "%s names no base model; give that as MODEL, and this as --adapter",
                         folder);
    status st = model_source_open(self->adapter.base_model, self->adapter.revision, &self->source,
                                  &self->shape, err);
    if (st != OK)
        return error_context(err, st, "the base model of %s", folder);
    adapter_map map;
    st = adapter_bind(&self->shape, &self->adapter, &map, err);
    return st == OK ? OK : error_context(err, st, "%s", folder);
}

static status open_given_base(tuned_model *self, const char *name, const char *adapter, error *err)
{
    if (folder_has_file(name, RUN_RECORD_FILE))
        return error_set(err, ERR_INPUT,
                         "%s holds an unfinished run; finish it, or name one of its checkpoints",
                         name);
    self->adapter_path = adapter;
    TRY(model_source_open(name, nullptr, &self->source, &self->shape, err));
    return adapter ? adapter_read(adapter, &self->shape, &self->adapter, err) : OK;
}

status tuned_model_find(tuned_model *self, const char *name, const char *adapter, error *err)
{
    const bool names_base = folder_has_file(name, PEFT_CONFIG_FILE);
    if (names_base && adapter)
        return error_set(err, ERR_USAGE,
                         "%s is an adapter itself; with --adapter, name the base model", name);
    TRY(names_base ? open_named_base(self, name, err) : open_given_base(self, name, adapter, err));
    if (self->adapter_path)
        TRY(run_record_read(self->adapter_path, &self->record, err));
    self->stops = self->shape.stops;
    for (int i = 0; i < self->record.stops.count; i++)
        stop_tokens_add(&self->stops, self->record.stops.ids[i]);
    return OK;
}

status tuned_model_open_text(tuned_model *self, error *err)
{
    const run_record *record = &self->record;
    const special_tokens overrides = {
        .text = {[SPECIAL_BOS] = record->bos_token, [SPECIAL_EOS] = record->eos_token}};
    const data_settings settings = {.chat_template_jinja = record->chat_template};
    const dataset_request request = {.settings = &settings,
                                     .model = model_source_files(&self->source)};
    TRY(tokenizer_open(request.model, &overrides, &self->tokens, err));
    TRY(chat_format_open(&request, self->tokens, &self->chat, err));
    stop_tokens_add(&self->stops, tokenizer_special_id(self->tokens, SPECIAL_EOS));
    stop_tokens_add(&self->stops, self->chat.terminator);
    return OK;
}

status tuned_model_open_weights(tuned_model *self, base_rounding rounding, int threads, error *err)
{
    TRY(hub_model_fetch_weights(&self->source.place, err));
    TRY(weight_store_open(&self->shape, &(store_options){&self->source, rounding, threads},
                          &self->weights, err));
    run_record_warn_if_other_base(&self->record, store_fingerprint(self->weights),
                                  self->adapter_path);
    return OK;
}

void tuned_model_close(tuned_model *self)
{
    weight_store_close(self->weights);
    chat_format_free(&self->chat);
    tokenizer_close(self->tokens);
    model_source_close(&self->source);
    run_record_free(&self->record);
    peft_free(&self->adapter);
}
