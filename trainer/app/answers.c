#include "app/answers.h"

#include "base/log.h"
#include "base/numbers.h"
#include "infer/generator.h"
#include "kernels/cpu_backend.h"

typedef struct {
    job *task;
    answer_limits limits;
    answer_list *list;
    int64_t *examples; /* each answer's place in the validation set */
    int context;       /* in tokens: enough for each question with its answer */
    held_out_question asked;
    generator *speaker;
    buffer tokens, text;
} answering;

stop_tokens answers_stop_tokens(const job *task)
{
    stop_tokens stops = task->shape.stops;
    size_t count;
    const int32_t *terminators = dataset_terminators(task->data, &count);
    for (size_t i = 0; i < count; i++)
        stop_tokens_add(&stops, terminators[i]);
    return stops;
}

static int answer_room(const answering *self)
{
    return self->limits.tokens > 0 ? self->limits.tokens : 2 * self->asked.answer_length + 32;
}

static status keep_text(answering *self, const buffer *text, const char **out, error *err)
{
    *out =
        text->failed ? nullptr : arena_copy_text(&self->list->pool, buffer_text(text), text->size);
    return *out ? OK : error_memory(err, "keeping the answers");
}

static status choose_questions(answering *self, error *err)
{
    answer_list *list = self->list;
    const int64_t examples = dataset_counts(self->task->data, SET_VALIDATION).examples;
    const size_t most = (size_t)MIN(examples, self->limits.answers);
    list->items = arena_alloc(&list->pool, most + 1, sizeof *list->items);
    self->examples = arena_alloc(&list->pool, most + 1, sizeof *self->examples);
    if (!list->items || !self->examples)
        return error_memory(err, "keeping the answers");
    for (int64_t i = 0; i < examples && list->count < most; i++) {
        TRY(dataset_question(self->task->data, SET_VALIDATION, i, &self->asked, err));
        if (self->asked.prompt_length <= 1)
            continue;
        TRY(keep_text(self, &self->asked.question, &list->items[list->count].question, err));
        TRY(keep_text(self, &self->asked.answer, &list->items[list->count].expected, err));
        self->examples[list->count++] = i;
        self->context = MAX(self->context, self->asked.prompt_length + answer_room(self));
    }
    return OK;
}

static void keep_token(void *tokens, int32_t token)
{
    buffer_append(tokens, &token, sizeof token);
}

static status answer_all(answering *self, bool tuned, error *err)
{
    const stop_tokens stops = answers_stop_tokens(self->task);
    for (size_t i = 0; i < self->list->count; i++) {
        if (self->list->count > 1)
            log_progress(false, "answering with the %s model: %zu of %zu", tuned ? "tuned" : "base",
                         i + 1, self->list->count);
        TRY(dataset_question(self->task->data, SET_VALIDATION, self->examples[i], &self->asked,
                             err));
        const generation_request request = {.prompt = self->asked.prompt,
                                            .prompt_length = self->asked.prompt_length,
                                            .max_tokens = answer_room(self),
                                            .stops = &stops,
                                            .on_token = keep_token,
                                            .context = &self->tokens};
        buffer_truncate(&self->tokens, 0);
        buffer_truncate(&self->text, 0);
        TRY(generator_run(self->speaker, &request, &(generation_summary){}, err));
        self->text.failed |= self->tokens.failed;
        dataset_decode(self->task->data, (const int32_t *)self->tokens.data,
                       (int)(self->tokens.size / sizeof(int32_t)), &self->text);
        report_answer *item = &self->list->items[i];
        TRY(keep_text(self, &self->text, tuned ? &item->after : &item->before, err));
    }
    return OK;
}

static status collect(answering *self, const peft_adapter *tuned, error *err)
{
    TRY(choose_questions(self, err));
    if (self->list->count == 0)
        return OK;
    backend *device;
    const model_spec spec = {.weights = self->task->weights, .adapter = tuned};
    TRY(cpu_backend_open(&(cpu_options){CPU_SERVE, .threads = self->task->choice.threads}, &device,
                         err));
    TRY(generator_open(&spec, self->context, device, &self->speaker, err));
    TRY(answer_all(self, false, err));
    TRY(generator_set_adapter(self->speaker, tuned, err));
    return answer_all(self, true, err);
}

status answers_collect(job *task, const peft_adapter *tuned, answer_limits limits, answer_list *out,
                       error *err)
{
    *out = (answer_list){};
    answering self = {.task = task, .limits = limits, .list = out};
    const status st = collect(&self, tuned, err);
    if (st != OK)
        out->count = 0;
    generator_close(self.speaker);
    held_out_question_free(&self.asked);
    buffer_free(&self.tokens);
    buffer_free(&self.text);
    return st;
}
