#include "datasets/builder.h"

#include "base/numbers.h"
#include "datasets/json_row.h"

#include <limits.h>
#include <stdlib.h>

/* Without a sequence_len, one book should not set the length to all that the model allows. */
constexpr int DEFAULT_DOCUMENT_PIECE = 2048;

static status read_excess_strategy(const char *name, excess_strategy *out, error *err)
{
    static const char *const names[] = {"drop", "truncate", "raise"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!name || names_match(name, names[i])) {
            *out = (excess_strategy)i;
            return OK;
        }
    }
    return error_set(err, ERR_INPUT,
                     "excess_length_strategy is \"%s\"; use drop, truncate or raise", name);
}

status builder_create(const dataset_request *request, model_text *text, example_builder *out,
                      error *err)
{
    const int asked = request->settings->sequence_len;
    const int context = request->context_limit > 0 ? request->context_limit : INT_MAX;
    *out = (example_builder){
        .request = request,
        .text = text,
        .length_limit = asked > 0 ? asked : context,
        .document_limit = MIN(asked > 0 ? asked : DEFAULT_DOCUMENT_PIECE, context),
        .token_uses = calloc((size_t)request->vocabulary_size, 1),
    };
    if (!out->token_uses)
        return error_memory(err, "preparing the data");
    return read_excess_strategy(request->settings->excess_length_strategy, &out->excess, err);
}

void builder_free(example_builder *self)
{
    token_encoder_free(self->encoder);
    chat_renderer_free(self->renderer);
    buffer_free(&self->ids);
    buffer_free(&self->labels);
    buffer_free(&self->packed);
    free(self->token_uses);
    *self = (example_builder){};
}

status builder_need_tokenizer(example_builder *self, error *err)
{
    if (self->encoder)
        return OK;
    status st = model_text_need_tokenizer(self->text, err);
    if (st == OK && !self->renderer)
        st = chat_renderer_create(&self->renderer, err);
    if (st == OK)
        st = token_encoder_create(self->text->tokens, &self->encoder, err);
    self->model_failed = st != OK;
    return st;
}

status builder_need_chat(example_builder *self, error *err)
{
    if (self->chat)
        return OK;
    TRY(builder_need_tokenizer(self, err));
    const status st = model_text_need_chat(self->text, err);
    self->model_failed = st != OK;
    self->chat = st == OK ? &self->text->chat : nullptr;
    return st;
}

static void begin_example(example_builder *self)
{
    buffer_truncate(&self->ids, 0);
    buffer_truncate(&self->labels, 0);
    self->answer_start = self->answer_end = 0;
    self->question = nullptr;
}

void builder_begin_row(example_builder *self, const dataset_settings *entry, row_origin origin)
{
    self->entry = entry;
    self->origin = origin;
    self->notes = 0;
    self->examples = 0;
    self->model_failed = false;
    begin_example(self);
}

void builder_note(example_builder *self, row_note note)
{
    self->notes |= 1u << note;
}

bool builder_noted(const example_builder *self, row_note note)
{
    return self->notes >> note & 1u;
}

static int32_t *as_tokens(const buffer *array)
{
    return (int32_t *)array->data;
}

static size_t token_count(const buffer *array)
{
    return array->size / sizeof(int32_t);
}

int builder_length(const example_builder *self)
{
    return (int)token_count(&self->ids);
}

void builder_add_token(example_builder *self, int32_t id, int32_t label)
{
    buffer_append(&self->ids, &id, sizeof id);
    buffer_append(&self->labels, &label, sizeof label);
}

void builder_add_tokens(example_builder *self, const int32_t *ids, size_t count, bool trained)
{
    buffer_append(&self->ids, ids, count * sizeof *ids);
    int32_t *labels = buffer_grow(&self->labels, count * sizeof *ids);
    for (size_t i = 0; labels && i < count; i++)
        labels[i] = trained ? ids[i] : NO_LOSS;
}

status builder_add_text(example_builder *self, const char *text, size_t size, bool trained,
                        error *err)
{
    TRY(builder_need_tokenizer(self, err));
    token_list list;
    const unsigned flags = builder_length(self) > 0 ? ENCODE_CONTINUE : 0;
    TRY(token_encode(self->encoder, text, size, flags, &list, err));
    builder_add_tokens(self, list.ids, list.count, trained);
    return OK;
}

status builder_open_text(example_builder *self, const char *text, size_t size, bool trained,
                         error *err)
{
    TRY(builder_need_tokenizer(self, err));
    token_list list;
    TRY(token_encode(self->encoder, text, size, 0, &list, err));
    const buffer *added = &self->text->before_text;
    const size_t count = token_count(added);
    if (count > 0 && (list.count < count || memcmp(list.ids, added->data, added->size) != 0))
        builder_add_tokens(self, as_tokens(added), count, trained);
    builder_add_tokens(self, list.ids, list.count, trained);
    return OK;
}

void builder_mark_terminator(example_builder *self, int32_t token)
{
    if (token < self->request->vocabulary_size)
        self->token_uses[token] |= TOKEN_IS_TERMINATOR;
}

status builder_close_text(example_builder *self, error *err)
{
    const int32_t eos = tokenizer_special_id(self->text->tokens, SPECIAL_EOS);
    self->model_failed = eos == TOKEN_NONE;
    if (eos == TOKEN_NONE)
        return error_set(err, ERR_INPUT,
                         "the model names no end-of-sequence token, so it could not learn to stop; "
                         "set eos_token under special_tokens");
    const buffer *added = &self->text->after_text;
    builder_add_tokens(self, as_tokens(added), token_count(added), true);
    const int length = builder_length(self);
    if (length == 0 || as_tokens(&self->ids)[length - 1] != eos)
        builder_add_token(self, eos, eos);
    builder_mark_terminator(self, eos);
    return OK;
}

static status check_vocabulary(const example_builder *self, error *err)
{
    if (self->ids.failed || self->labels.failed)
        return error_memory(err, "building an example");
    const int size = self->request->vocabulary_size;
    const int32_t *ids = as_tokens(&self->ids);
    const int32_t *labels = as_tokens(&self->labels);
    for (int i = 0; i < builder_length(self); i++) {
        const bool bad_id = ids[i] < 0 || ids[i] >= size;
        if (bad_id || (labels[i] != NO_LOSS && (labels[i] < 0 || labels[i] >= size)))
            return error_set(err, ERR_INPUT, "%s[%d] is %d, but the model's tokens are 0 to %d",
                             bad_id ? "input_ids" : "labels", i, bad_id ? ids[i] : labels[i],
                             size - 1);
    }
    return OK;
}

/* The last run of labels or, where that is the whole example, its second half. */
static void guess_answer(example_record *record)
{
    const int32_t *labels = record->tokens.labels;
    int end = record->tokens.length;
    while (labels[end - 1] == NO_LOSS)
        end--;
    int start = end - 1;
    while (start > 0 && labels[start - 1] != NO_LOSS)
        start--;
    record->answer_start = start > 0 ? start : end / 2;
    record->answer_end = end;
    record->question_size = 0;
}

/* Packs the tokens from `start`, unless none of them is a target. */
static bool keep(example_builder *self, int start, int length, bool continues_row)
{
    example_record record = {
        .tokens = {length, as_tokens(&self->ids) + start, as_tokens(&self->labels) + start},
        .origin = self->origin,
        .continues_row = continues_row,
        .answer_start = self->answer_start,
        .answer_end = MIN(self->answer_end, length),
        .question = self->question,
        .question_size = self->question ? strlen(self->question) : 0,
    };
    bool has_target = false;
    for (int i = 1; i < length; i++) {
        if (record.tokens.labels[i] != NO_LOSS) {
            self->token_uses[record.tokens.labels[i]] |= TOKEN_IS_TRAINED;
            has_target = true;
        }
    }
    if (!has_target)
        return false;
    if (record.answer_start == 0 || record.answer_start >= record.answer_end)
        guess_answer(&record);
    if (self->request->context_limit > 0 && length > self->request->context_limit)
        builder_note(self, NOTE_BEYOND_CONTEXT);
    record_pack(&record, &self->packed);
    self->examples++;
    return true;
}

static void keep_truncated(example_builder *self)
{
    if (!keep(self, 0, self->length_limit, self->examples > 0)) {
        builder_note(self, NOTE_TOO_LONG);
        return;
    }
    builder_note(self, NOTE_TRUNCATED);
    const int32_t *labels = as_tokens(&self->labels);
    if (labels[self->length_limit - 1] != NO_LOSS && labels[self->length_limit] != NO_LOSS)
        builder_note(self, NOTE_TERMINATOR_CUT);
}

status builder_finish(example_builder *self, error *err)
{
    TRY(check_vocabulary(self, err));
    const int length = builder_length(self);
    if (length <= self->length_limit) {
        if (length == 0 || !keep(self, 0, length, self->examples > 0))
            builder_note(self, NOTE_NO_TARGETS);
    } else if (self->excess == EXCESS_TRUNCATE) {
        keep_truncated(self);
    } else if (self->excess == EXCESS_DROP) {
        builder_note(self, NOTE_TOO_LONG);
    } else {
        return error_set(err, ERR_INPUT,
                         "the example has %d tokens, and the limit is %d; raise sequence_len, or "
                         "set excess_length_strategy to drop or truncate",
                         length, self->length_limit);
    }
    begin_example(self);
    return OK;
}

/* Axolotl's way: full pieces and a rest, which is lost if it is only the last token. */
static void keep_full_pieces(example_builder *self)
{
    const int length = builder_length(self);
    for (int start = 0; start < length; start += self->document_limit)
        if (!keep(self, start, MIN(length - start, self->document_limit), false))
            builder_note(self, start > 0 ? NOTE_TERMINATOR_CUT : NOTE_NO_TARGETS);
}

/* The pieces are of even length, so that none is too short to learn from. Each piece's opening
 * tokens overwrite the end of the piece before it, which has been packed by then. */
static void keep_even_pieces(example_builder *self)
{
    const buffer *opening = &self->text->before_text;
    const int opening_length = (int)token_count(opening);
    const int64_t body = builder_length(self) - opening_length;
    const int64_t pieces = DIVIDE_UP(body, MAX(self->document_limit - opening_length, 1));
    for (int64_t piece = 0; piece < pieces; piece++) {
        const int start = (int)(body * piece / pieces);
        const int length = opening_length + (int)(body * (piece + 1) / pieces) - start;
        for (int i = 0; i < opening_length; i++)
            as_tokens(&self->ids)[start + i] = as_tokens(&self->labels)[start + i] =
                as_tokens(opening)[i];
        if (length > self->length_limit || !keep(self, start, length, false))
            builder_note(self, NOTE_NO_TARGETS);
    }
}

status builder_finish_document(example_builder *self, error *err)
{
    TRY(check_vocabulary(self, err));
    if (self->entry->type)
        keep_full_pieces(self);
    else
        keep_even_pieces(self);
    if (self->examples > 1)
        builder_note(self, NOTE_SPLIT);
    begin_example(self);
    return OK;
}

status builder_stringify(example_builder *self, json_t *value, json_t **out, error *err)
{
    *out = nullptr;
    if (json_is_string(value)) {
        *out = json_incref(value);
        return OK;
    }
    TRY(builder_need_tokenizer(self, err));
    json_t *list = json_pack("[{sO}]", "value", value);
    if (!list)
        return error_memory(err, "reading a row");
    const chat_request request = {.messages = list};
    chat_text text;
    status st = chat_render(self->renderer, self->text->to_json, &request, &text, err);
    if (st == OK) {
        *out = json_stringn_nocheck(text.text, text.length);
        st = *out ? OK : error_memory(err, "reading a row");
    }
    json_decref(list);
    return st;
}
