/* Prepares a dataset from a few rows and a config's keys, and shows its examples as text. The
 * model's tokens are the 256 bytes, "\n\n" and some control tokens, so lengths are easy to count.
 */
#ifndef VULKORA_TESTS_DATA_FIXTURE_H
#define VULKORA_TESTS_DATA_FIXTURE_H

#include "base/numbers.h"
#include "datasets/report.h"
#include "support/support.h"

enum {
    TOKEN_EMPTY_LINE = 256,
    TOKEN_BOS, /* <s> */
    TOKEN_EOS, /* </s> */
    TOKEN_END, /* <end>, which ends the turns of SIMPLE_TEMPLATE */
    FIXTURE_VOCABULARY = 300,
};

#define SIMPLE_TEMPLATE                                                               \
    "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>{{ '\\n' }}{% endfor %}" \
    "{% if add_generation_prompt %}assistant:{% endif %}"
#define NO_TEMPLATE ""

/* For rows, as in "{'messages': [" USER("Hi") ", " ASSISTANT("Yo") "]}". */
#define USER(text) "{'role': 'user', 'content': '" text "'}"
#define ASSISTANT(text) "{'role': 'assistant', 'content': '" text "'}"
#define CHAT(messages) "{'messages': [" messages "]}\n"

typedef struct {
    const char *rows;        /* the file's text, with ' for each " */
    const char *file;        /* its name: rows.jsonl */
    const char *path;        /* in place of those two: the entry's path */
    const char *entry;       /* further keys of the entry, as in "type: alpaca, split: train" */
    const char *keys;        /* further lines of the config */
    const char *template;    /* the model's: SIMPLE_TEMPLATE */
    bool adds_bos;           /* the tokenizer's post-processor does */
    dataset_request request; /* the settings, the folder and the vocabulary are filled in */
} data_case;

/* The dataset of the latest call, which lasts until the next. */
extern dataset *prepared;

status prepare_case(data_case given);
/* The rows or nullptr, then any other members: prepare("{'text': 'a'}", .adds_bos = true). */
#define prepare(...) prepare_case((data_case){.rows = __VA_ARGS__})

/* Each example's text with its trained tokens between « and », and ¶ between two examples. */
const char *shown(set_kind set);

#define assert_examples(want, ...)                   \
    do {                                             \
        assert_ok(prepare(__VA_ARGS__));             \
        assert_string_equal(shown(SET_TRAIN), want); \
    } while (0)

/* Skips the running test if a preparation failed because the build has no Parquet reader. */
void skip_without_parquet(status outcome);

/* How many rows of `prepared` have the note. */
int64_t noted(row_note note);

/* These texts last until the program ends. */
[[gnu::format(printf, 1, 2)]]
const char *formatted(const char *format, ...);
const char *repeated(const char *text, size_t times);
const char *with_double_quotes(const char *text);

#endif
