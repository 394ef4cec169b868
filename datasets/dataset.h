/* From a config's data settings to tokenized, masked examples, and steps of them. */
#ifndef VULKORA_DATASETS_DATASET_H
#define VULKORA_DATASETS_DATASET_H

#include "base/buffer.h"
#include "base/error.h"
#include "formats/data_settings.h"
#include "ops/batch.h"
#include "text/model_files.h"

#include <stdint.h>
#include <time.h>

constexpr int NO_LOSS = -100; /* the label of a token that is not trained */

/* Labels are unshifted: labels[i] is predicted from the tokens before i. */
typedef struct {
    int length;
    const int32_t *input_ids, *labels;
} token_example;

typedef struct {
    const data_settings *settings; /* must outlive the dataset */
    model_files model;             /* its tokenizer and template are opened only if needed */
    int vocabulary_size;
    int context_limit; /* the model's, in tokens; 0 for none */
    uint64_t seed;
    int threads;
    time_t now; /* the date that templates write; 0 for today. A resumed run keeps its first. */
    bool skip_bad_rows; /* count and list bad rows instead of failing at the first */
} dataset_request;

typedef enum {
    SET_TRAIN,
    SET_VALIDATION,
    SET_COUNT
} set_kind;

typedef struct {
    int64_t examples;
    int64_t tokens, trained_tokens;
    int longest; /* in tokens */
} set_counts;

/* The training and validation sets. Use one from one thread at a time. */
typedef struct dataset dataset;

/* Reads, renders and tokenizes every row. Fails if no training example remains. */
status dataset_prepare(const dataset_request *request, dataset **out, error *err);

/* A training set of copies of `examples`. Only the request's vocabulary size, context limit and
 * seed are used, and those of its settings that give lengths and steps. */
status dataset_from_tokens(const dataset_request *request, const token_example *examples,
                           size_t count, dataset **out, error *err);

void dataset_close(dataset *self);

/* Logs what was read, and warns of every row that was dropped, cut or split. */
void dataset_log_summary(const dataset *self);

set_counts dataset_counts(const dataset *self, set_kind set);
int dataset_sequence_len(const dataset *self); /* as set, or as taken from the data */

/* The set's steps, owned by the dataset; nullptr for an empty set. Validation keeps its order. */
batch_source *dataset_batches(dataset *self, set_kind set);

/* One example, in file order. Its arrays last until the next call for that set. */
status dataset_example(dataset *self, set_kind set, int64_t index, token_example *out, error *err);

/* The tokens that ended trained turns and texts: generation should stop at each. */
const int32_t *dataset_terminators(const dataset *self, size_t *count);

/* The source of the chat template that the config chose in place of the model's own, or nullptr. */
const char *dataset_template_override(const dataset *self);

/* Whether any row went through a chat template. */
bool dataset_uses_template(const dataset *self);

/* Appends the tokens' text, control tokens included, or their ids where no tokenizer was needed. A
 * first space is left out if the tokenizer adds one. */
void dataset_decode(const dataset *self, const int32_t *tokens, int count, buffer *out);

/* An example's last trained turn, as a question to put to a model. */
typedef struct {
    const int32_t *prompt; /* lasts as a token_example's arrays do */
    int prompt_length;
    int answer_length; /* in tokens, with the terminator */
    buffer question;   /* readable: the message before the turn, or else the decoded prompt */
    buffer answer;     /* the turn as the template renders it, tool calls too; no terminator */
} held_out_question;

/* Start with a zeroed `out`, which may be reused and must be freed. Without a tokenizer, the texts
 * list token ids. */
status dataset_question(dataset *self, set_kind set, int64_t index, held_out_question *out,
                        error *err);
void held_out_question_free(held_out_question *question);

/* Refuses data that trains a special token which the model never learned, since LoRA leaves the
 * embedding and the head as they are. `is_untrained` judges one token's rows. */
status dataset_check_special_tokens(const dataset *self,
                                    bool (*is_untrained)(void *context, int32_t token),
                                    void *context, error *err);

#endif
