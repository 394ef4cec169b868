/* What a prepared dataset tells about its examples. */
#include "base/numbers.h"
#include "datasets/state.h"

set_counts dataset_counts(const dataset *self, set_kind set)
{
    return self->sets[set].counts;
}

int dataset_sequence_len(const dataset *self)
{
    return self->sequence_len;
}

batch_source *dataset_batches(dataset *self, set_kind set)
{
    return self->sets[set].batches;
}

int dataset_example_length(const dataset *self, set_kind set, int64_t index)
{
    return self->sets[set].examples.items[index].length;
}

static status read_record(dataset *self, set_kind set, int64_t index, example_record *out,
                          error *err)
{
    example_set *examples = &self->sets[set];
    if (index < 0 || index >= examples->counts.examples)
        return error_set(err, ERR_INTERNAL, "the set has no example %lld", (long long)index);
    return token_store_read_record(&self->store, examples->examples.items[index], &examples->record,
                                   out, err);
}

status dataset_example(dataset *self, set_kind set, int64_t index, token_example *out, error *err)
{
    example_record record;
    TRY(read_record(self, set, index, &record, err));
    *out = record.tokens;
    return OK;
}

const int32_t *dataset_terminators(const dataset *self, size_t *count)
{
    *count = self->terminators.size / sizeof(int32_t);
    return (const int32_t *)self->terminators.data;
}

const char *dataset_template_override(const dataset *self)
{
    const chat_format *chat = &self->text.chat;
    return chat->overridden ? chat_template_source(chat->template) : nullptr;
}

bool dataset_uses_template(const dataset *self)
{
    return self->text.chat.template;
}

static void append_tokens(const dataset *self, const int32_t *tokens, int count, buffer *out)
{
    for (int i = 0; i < count; i++) {
        size_t size = 0;
        if (self->text.tokens) {
            const char *bytes = tokenizer_token_bytes(self->text.tokens, tokens[i], &size);
            buffer_append(out, bytes, size);
        } else {
            buffer_format(out, "%s%d", i > 0 ? " " : "", tokens[i]);
        }
    }
}

void dataset_decode(const dataset *self, const int32_t *tokens, int count, buffer *out)
{
    const size_t start = out->size;
    append_tokens(self, tokens, count, out);
    if (out->size > start && out->data[start] == ' ' && tokenizer_adds_space(self->text.tokens)) {
        memmove(out->data + start, out->data + start + 1, out->size - start - 1);
        buffer_truncate(out, out->size - 1);
    }
}

void dataset_mark_trained(const dataset *self, const token_example *example, int run_limit,
                          buffer *out)
{
    for (int start = 0, end = 0; start < example->length; start = end) {
        const bool trained = example->labels[start] != NO_LOSS;
        while (end < example->length && (example->labels[end] != NO_LOSS) == trained)
            end++;
        buffer_append_text(out, start > 0 && !self->text.tokens ? " " : "");
        buffer_append_text(out, trained ? "«" : "");
        const int32_t *run = example->input_ids + start;
        const int left_out = MAX(end - start - run_limit, 0);
        const int head = left_out > 0 ? run_limit / 2 : end - start;
        append_tokens(self, run, head, out);
        if (left_out > 0)
            buffer_format(out, " [... %d tokens ...] ", left_out);
        append_tokens(self, run + head + left_out, end - start - head - left_out, out);
        buffer_append_text(out, trained ? "»" : "");
    }
}

status dataset_question(dataset *self, set_kind set, int64_t index, held_out_question *out,
                        error *err)
{
    example_record record;
    TRY(read_record(self, set, index, &record, err));
    const int32_t *ids = record.tokens.input_ids;
    out->prompt = ids;
    out->prompt_length = record.answer_start;
    out->answer_length = record.answer_end - record.answer_start;
    buffer_truncate(&out->question, 0);
    buffer_truncate(&out->answer, 0);
    if (record.question_size > 0)
        buffer_append(&out->question, record.question, record.question_size);
    else
        dataset_decode(self, ids, out->prompt_length, &out->question);
    const bool terminated = self->token_uses[ids[record.answer_end - 1]] & TOKEN_IS_TERMINATOR;
    dataset_decode(self, ids + out->prompt_length, out->answer_length - terminated, &out->answer);
    return out->question.failed || out->answer.failed ? error_memory(err, "reading an example")
                                                      : OK;
}

void held_out_question_free(held_out_question *question)
{
    buffer_free(&question->question);
    buffer_free(&question->answer);
}

/* Tokenizers add tags such as <tool_call> without marking them as special. */
static bool is_control_token(const tokenizer *tokens, int32_t token)
{
    size_t size = 0;
    const char *text = tokenizer_token_bytes(tokens, token, &size);
    return tokenizer_is_special(tokens, token) ||
           (size > 4 && text[0] == '<' && text[size - 1] == '>');
}

status dataset_check_special_tokens(const dataset *self,
                                    bool (*is_untrained)(void *context, int32_t token),
                                    void *context, error *err)
{
    const tokenizer *tokens = self->text.tokens;
    for (int32_t token = 0; tokens && token < self->request.vocabulary_size; token++) {
        if (!(self->token_uses[token] & TOKEN_IS_TRAINED) || !is_control_token(tokens, token) ||
            !is_untrained(context, token))
            continue;
        size_t size = 0;
        const char *text = tokenizer_token_bytes(tokens, token, &size);
        return error_set(err, ERR_INPUT,
                         "the data teaches the token %.*s, which this model never learned (its "
                         "weights are near zero or copy another token's), and LoRA cannot change "
                         "that; start from the model's instruct version, or use a format without "
                         "the token, such as `type: alpaca`",
                         (int)size, text);
    }
    return OK;
}
