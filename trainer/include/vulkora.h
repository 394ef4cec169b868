/* Vulkora as a library: train from a config, and answer prompts with the result.
 *
 * Use it from one thread at a time. Notes and progress go to standard error. A call that fails
 * returns false or NULL, and leaves a message for the user in `failure`. */
#ifndef VULKORA_H
#define VULKORA_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    char message[1024];
} vulkora_error;

const char *vulkora_version(void);

/* As `vulkora train CONFIG OVERRIDES...`. `overrides` is NULL, or a list that ends with NULL, such
 * as {"--device", "cpu", NULL}. While it trains, SIGINT and SIGTERM save the run and end it. */
bool vulkora_train(const char *config, const char *const *overrides, vulkora_error *failure);

typedef struct vulkora_model vulkora_model;

/* Zeros are the defaults. */
typedef struct {
    const char *adapter; /* a PEFT adapter's folder */
    int context;         /* tokens of a prompt and its answer: 8192, or the model's limit */
    int threads;
} vulkora_model_options;

/* `name` is a Hub id, a model's folder or a run's. `options` may be NULL. It runs on the CPU. */
vulkora_model *vulkora_open(const char *name, const vulkora_model_options *options,
                            vulkora_error *failure);
void vulkora_close(vulkora_model *handle);

typedef struct {
    const char *prompt;
    const char *system; /* may be NULL */
    bool raw;           /* continue the prompt as it is, with no chat template */
    int max_tokens;     /* 0: until the model stops or the context is full */
    double temperature; /* 0: always the likeliest token */
    int top_k;          /* 0: no limit */
    double top_p;       /* 0: no limit */
    unsigned long long seed;
    /* May be NULL. Gets the answer as it grows, in whole characters. */
    void (*on_text)(void *context, const char *text, size_t length);
    void *context;
} vulkora_request;

/* The answer, which the model owns until its next call. */
const char *vulkora_generate(vulkora_model *handle, const vulkora_request *request,
                             vulkora_error *failure);

#ifdef __cplusplus
}
#endif

#endif
