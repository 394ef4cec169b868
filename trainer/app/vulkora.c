/* The public API, over the code that the command line uses. */
#include "vulkora.h"

#include "app/assistant.h"
#include "app/training_run.h"

#include <limits.h>
#include <string.h>

static_assert(sizeof(vulkora_error) == sizeof(error), "a message must fit");

static bool succeeded(status st, const error *err, vulkora_error *out)
{
    if (st != OK)
        memcpy(out->message, err->message, sizeof out->message);
    return st == OK;
}

const char *vulkora_version(void)
{
    return VULKORA_VERSION;
}

bool vulkora_train(const char *config, const char *const *overrides, vulkora_error *failure)
{
    arguments given = {.overrides = (char *const *)overrides};
    while (overrides && overrides[given.override_count])
        given.override_count++;
    training_run run;
    error err;
    const status st = training_run_complete(config, &given, &run, &err);
    training_run_close(&run);
    return succeeded(st, &err, failure);
}

vulkora_model *vulkora_open(const char *name, const vulkora_model_options *options,
                            vulkora_error *failure)
{
    const vulkora_model_options given = options ? *options : (vulkora_model_options){};
    int context = given.context > 0 ? given.context : ASSISTANT_DEFAULT_CONTEXT;
    assistant *helper;
    error err;
    status st = assistant_open(&(assistant_options){name, given.adapter, .threads = given.threads},
                               &helper, &err);
    if (st == OK)
        st = assistant_load(helper, &context, &err);
    if (succeeded(st, &err, failure))
        return (vulkora_model *)helper;
    assistant_close(helper);
    return nullptr;
}

void vulkora_close(vulkora_model *handle)
{
    assistant_close((assistant *)handle);
}

static status read_prompt(assistant *helper, const vulkora_request *request, error *err)
{
    int length;
    if (request->raw && request->system)
        return error_set(err, ERR_USAGE,
                         "a system message needs the template, which raw turns off");
    if (request->raw)
        return assistant_read_text(helper, request->prompt, &length, err);
    if (request->system)
        TRY(assistant_add_message(helper, "system", request->system, err));
    TRY(assistant_add_message(helper, "user", request->prompt, err));
    return assistant_read_chat(helper, &length, err);
}

const char *vulkora_generate(vulkora_model *handle, const vulkora_request *request,
                             vulkora_error *failure)
{
    assistant *helper = (assistant *)handle;
    const reply_request reply = {request->max_tokens > 0 ? request->max_tokens : INT_MAX,
                                 {request->temperature, request->top_k, request->top_p},
                                 &(random_stream){.seed = request->seed},
                                 request->on_text,
                                 request->context};
    const char *text = nullptr;
    error err;
    json_array_clear(assistant_messages(helper));
    status st = read_prompt(helper, request, &err);
    if (st == OK)
        st = assistant_reply(helper, &reply, &text, &(generation_summary){}, &err);
    return succeeded(st, &err, failure) ? text : nullptr;
}
