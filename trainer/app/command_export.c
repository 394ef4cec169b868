/* `export`: writes a tuned model for other programs, loads that again and scores it. */
#include "app/commands.h"
#include "app/export_check.h"
#include "app/export_files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "formats/weights.h"
#include "text/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const char *const format_names[EXPORT_FORMAT_COUNT] = {"peft", "gguf-lora", "merged",
                                                              "gguf"};

typedef struct {
    const char *run, *format, *quant, *base, *base_model, *out;
    bool overwrite, unchecked, as_json;
    int threads;

    bool into_original;
    export_plan plan;
    tuned_model tuned;
    weight_store *original; /* with --base original */
    export_check check;
    tuned_model reloaded;
    buffer verdict; /* empty without a check */
} exporting;

static status read_choices(exporting *self, error *err)
{
    export_plan *plan = &self->plan;
    if (!self->format || !self->out || !*self->out)
        return error_set(err, ERR_USAGE, "both --format and --out are needed");
    while (plan->format < EXPORT_FORMAT_COUNT &&
           strcasecmp(self->format, format_names[plan->format]) != 0)
        plan->format++;
    if (plan->format == EXPORT_FORMAT_COUNT)
        return error_set(err, ERR_USAGE,
                         "--format %.40s is not offered; choose peft, gguf-lora, merged or gguf",
                         self->format);
    self->into_original = self->base && strcasecmp(self->base, "original") == 0;
    if (self->base && !self->into_original && strcasecmp(self->base, "trained") != 0)
        return error_set(err, ERR_USAGE,
                         "--base is trained or original; another model is named with --model");
    if (plan->format == EXPORT_PEFT && (self->quant || self->into_original))
        return error_set(err, ERR_USAGE, "--format peft holds no base weights, so it takes no %s",
                         self->quant ? "--quant" : "--base");
    if (self->quant)
        TRY(export_type_find(self->quant, &plan->type, err));
    if (plan->format == EXPORT_MERGED && plan->type && !weight_is_float(plan->type->usual))
        return error_set(err, ERR_USAGE,
                         "--format merged is F16, BF16 or F32; for %s use --format gguf",
                         plan->type->name);
    self->threads = self->threads > 0 ? self->threads : system_default_threads();
    return OK;
}

static status choose_type(exporting *self, error *err)
{
    export_plan *plan = &self->plan;
    const bool has_gguf_base = plan->format == EXPORT_GGUF_LORA && self->tuned.source.file;
    if (has_gguf_base && plan->type)
        log_warning("--quant has no effect: the base is a GGUF already, and the adapter stays F32");
    if (has_gguf_base || plan->format == EXPORT_PEFT) {
        plan->type = nullptr;
        return OK;
    }
    if (plan->type)
        return OK;
    return export_type_find(plan->format == EXPORT_MERGED
                                ? weight_format_name(self->tuned.shape.declared_format)
                                : "Q8_0",
                            &plan->type, err);
}

/* A model may have none, and be trained on rows of input_ids. */
static bool has_tokenizer(const model_source *source)
{
    if (!source->file)
        return folder_has_file(source->place.path.text, "tokenizer.json");
    return json_member(gguf_metadata(source->file), "tokenizer.ggml.tokens");
}

static status open_source(exporting *self, error *err)
{
    tuned_model *tuned = &self->tuned;
    const export_format format = self->plan.format;
    TRY(self->base_model ? tuned_model_find(tuned, self->base_model, self->run, err)
                         : tuned_model_find(tuned, self->run, nullptr, err));
    if (!tuned->adapter_path && (format == EXPORT_PEFT || format == EXPORT_GGUF_LORA))
        return error_set(err, ERR_INPUT,
                         "%s is a whole model, and has no adapter to export; name a run's folder",
                         self->run);
    if (self->into_original && (tuned->source.file || tuned->shape.saved_as_nf4))
        return error_set(
            err, ERR_INPUT,
            "%s came quantized, so it has no original weights; name the 16-bit model with --model",
            model_source_name(&tuned->source));
    TRY(choose_type(self, err));
    TRY(export_plan_paths(&self->plan, tuned, self->out, self->overwrite, err));
    if (has_tokenizer(&tuned->source))
        TRY(tuned_model_open_text(tuned, err));
    if (self->unchecked && !self->plan.type)
        return OK;
    TRY(tuned_model_open_weights(tuned, run_record_rounding(&tuned->record), self->threads, err));
    if (!self->base_model && tuned->record.source &&
        tuned->record.weights != store_fingerprint(tuned->weights))
        return error_set(
            err, ERR_INPUT,
            "%s has changed since the run; name the model that was trained on with --model, "
            "or name this one there to use it all the same",
            model_source_name(&tuned->source));
    if (!self->into_original)
        return OK;
    const store_options as_stored = {&tuned->source, BASE_AS_STORED, self->threads};
    return weight_store_open(&tuned->shape, &as_stored, &self->original, err);
}

/* Loads the staged files as a user's `generate` would. An adapter alone goes on the same base. */
static status score_export(exporting *self, error *err)
{
    const export_plan *plan = &self->plan;
    tuned_model *again = &self->reloaded;
    const char *path = plan->staged.main.text;
    const bool is_adapter = plan->format == EXPORT_PEFT || plan->format == EXPORT_GGUF_LORA;
    if (plan->type) {
        TRY(tuned_model_find(again, is_adapter ? plan->staged.base.text : path,
                             is_adapter ? path : nullptr, err));
        if (self->tuned.tokens)
            TRY(tuned_model_open_text(again, err));
        TRY(tuned_model_open_weights(again, BASE_AS_STORED, self->threads, err));
    } else {
        TRY(adapter_read(path, &self->tuned.shape, &again->adapter, err));
    }
    return export_check_score(&self->check, plan->type ? again->weights : self->tuned.weights,
                              is_adapter ? &again->adapter : nullptr, nullptr,
                              &self->check.exported, err);
}

static status check_export(exporting *self, const export_model *content, error *err)
{
    export_check *check = &self->check;
    log_note("Checking the export");
    TRY(export_check_score(check, self->tuned.weights, content->adapter, &check->base,
                           &check->tuned, err));
    TRY(score_export(self, err));
    export_check_describe(check, content->adapter, &self->verdict);
    /* With the same base, only the order of sums differs. */
    const double allowed = self->plan.type ? INFINITY : 1e-3 + 1e-2 * check->tuned;
    if (!isfinite(check->exported) || !(fabs(check->exported - check->tuned) <= allowed))
        return error_set(err, ERR_NUMERIC, "the export does not work, and was not kept. %s",
                         buffer_text(&self->verdict));
    return OK;
}

static void warn_of_loss(const exporting *self)
{
    const export_check *check = &self->check;
    const export_type *type = self->plan.type;
    if (!type || !export_check_lost_much(check))
        return;
    buffer advice = {};
    if (type->finer)
        buffer_format(&advice, "use --quant %s", type->finer);
    if (self->into_original)
        buffer_format(&advice, "%sleave out --base original", type->finer ? ", or " : "");
    log_warning("%s has erased much of the tuning: the loss rose from %.4f to %.4f, where the base "
                "has %.4f; %s",
                self->into_original ? "changing the base" : type->name, check->tuned,
                check->exported, check->base,
                advice.size > 0 ? buffer_text(&advice) : "use --format peft");
    buffer_free(&advice);
}

static status run(exporting *self, error *err)
{
    const export_plan *plan = &self->plan;
    TRY(open_source(self, err));
    if (!self->unchecked)
        TRY(export_check_open(&self->tuned, self->threads, &self->check, err));
    const export_model content = export_model_of(
        &self->tuned, self->original ? self->original : self->tuned.weights, self->threads);
    TRY(export_write(plan, &self->tuned, &content, err));
    if (!self->unchecked)
        TRY(check_export(self, &content, err));
    const bool shows_tuning = !self->unchecked && self->check.rows != ROWS_RANDOM;
    const card_facts facts = {path_name(plan->stage.target.text),
                              shows_tuning ? buffer_text(&self->verdict) : nullptr,
                              plan->format == EXPORT_MERGED};
    if (export_is_folder(plan->format))
        TRY(export_card(&content, &facts, plan->staged.main.text, err));
    if (interrupt_requested())
        return error_set(err, ERR_IO, "the export was interrupted");
    return staging_commit(&plan->stage, err);
}

static json_t *path_or_null(const file_path *path)
{
    return path_is_file(path->text) ? utf8_to_json(path->text) : json_null();
}

static json_t *result_json(const exporting *self)
{
    const export_plan *plan = &self->plan;
    const export_check *check = &self->check;
    json_t *checked =
        self->unchecked ? json_null()
                        : json_pack("{ss sI so so so so sb}", "rows",
                                    (const char *[]){"held-out", "training", "random"}[check->rows],
                                    "examples", (json_int_t)check->counts.examples, "base_loss",
                                    json_from_number(check->base), "adapter_loss",
                                    json_from_number(check->tuned), "export_loss",
                                    json_from_number(check->exported), "kept",
                                    json_from_number(export_check_kept(check)), "erased",
                                    export_check_lost_much(check));
    return json_pack("{so ss ss? so so so}", "path", utf8_to_json(plan->final.main.text), "format",
                     format_names[plan->format], "type", plan->type ? plan->type->name : nullptr,
                     "base", path_or_null(&plan->final.base), "modelfile",
                     path_or_null(&plan->final.modelfile), "check", checked);
}

static void print_result(const exporting *self)
{
    const export_plan *plan = &self->plan;
    if (*plan->final.base.text)
        printf("Wrote %s, for the base %s (%s)\n", plan->final.main.text, plan->final.base.text,
               plan->type->name);
    else if (plan->type)
        printf("Wrote %s (%s)\n", plan->final.main.text, plan->type->name);
    else
        printf("Wrote %s\n", plan->final.main.text);
    if (path_is_file(plan->final.modelfile.text))
        printf("Wrote %s, for `ollama create NAME -f`\n", plan->final.modelfile.text);
    if (self->verdict.size > 0)
        printf("%s\n", self->verdict.data);
}

status command_export(int count, char **words, error *err)
{
    exporting *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "exporting");
    const option options[] = {
        {"format", .text = &self->format},
        {"out", .text = &self->out},
        {"quant", .text = &self->quant},
        {"base", .text = &self->base},
        {"model", .text = &self->base_model},
        {"threads", .integer = &self->threads, .high = 4096},
        {"overwrite", .flag = &self->overwrite},
        {"no-check", .flag = &self->unchecked},
        {"json", .flag = &self->as_json},
    };
    const command_syntax syntax = {"RUN", false, false, options, COUNT_OF(options)};
    arguments given = {};
    status st = arguments_parse(&syntax, count, words, &given, err);
    self->run = given.operand;
    if (st == OK)
        st = read_choices(self, err);
    interrupts_defer(); /* so that the stage is cleared away */
    if (st == OK)
        st = run(self, err);
    staging_close(&self->plan.stage);
    interrupts_restore();
    if (st == OK && self->as_json)
        st = print_json_result(result_json(self), err);
    else if (st == OK)
        print_result(self);
    if (st == OK && !self->unchecked && fflush(stdout) == 0)
        warn_of_loss(self);
    buffer_free(&self->verdict);
    tuned_model_close(&self->reloaded);
    export_check_close(&self->check);
    weight_store_close(self->original);
    tuned_model_close(&self->tuned);
    free(self);
    return st;
}
