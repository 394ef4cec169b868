/* Runs the built program as a user does, and reads what it leaves. All texts last until exit. */
#ifndef VULKORA_TESTS_PROGRAM_H
#define VULKORA_TESTS_PROGRAM_H

#include "support/support.h"

#include <jansson.h>
#include <sys/types.h>

#define TINY_MODEL FIXTURES "/models/qwen3"

typedef struct {
    const char *input;      /* standard input; nullptr for none */
    size_t file_size_limit; /* larger files cannot be written, as on a full disk; 0 for none */
} program_options;

typedef struct {
    pid_t id;
    const char *out_path, *err_path;
} running_program;

typedef struct {
    int exit_status; /* 128 + N after signal N */
    const char *out, *err;
} program_result;

#define WORDS(...) ((const char *const[]){__VA_ARGS__, nullptr})
#define vulkora(...) program_finish(program_start(WORDS(__VA_ARGS__), (program_options){}))

running_program program_start(const char *const *words, program_options options);
/* Fails the test on a sanitizer's report. */
program_result program_finish(running_program running);

/* The program exits with 0. Gives its standard output. */
#define assert_succeeds(result) check_exit(result, 0, "", __FILE__, __LINE__)
/* The program exits with `status`, and its standard error has `words`. */
#define assert_exits(result, status, words) check_exit(result, status, words, __FILE__, __LINE__)
const char *check_exit(program_result result, int status, const char *words, const char *file,
                       int line);

#define assert_contains(text, words) check_contains(text, words, __FILE__, __LINE__)
void check_contains(const char *text, const char *words, const char *file, int line);

[[gnu::format(printf, 1, 2)]]
const char *text_format(const char *format, ...);
const char *read_file(const char *folder, const char *name,
                      size_t *size); /* `size` may be nullptr */

/* A JSON text, or the lines of a JSONL file as an array. The tests never release them. */
const json_t *parse_json(const char *text);
const json_t *read_lines(const char *folder, const char *name);
double number_at(const json_t *object, const char *key);

/* A config that trains the tiny model on the sample data, on one thread, followed by `more`. */
const char *tiny_config(const char *more);

#endif
