/* The held-out examples, answered on the CPU by the base model and by the tuned one. */
#ifndef VULKORA_APP_ANSWERS_H
#define VULKORA_APP_ANSWERS_H

#include "app/job.h"
#include "train/report.h"

typedef struct {
    report_answer *items;
    size_t count;
    arena pool; /* owns the items and their texts */
} answer_list;

typedef struct {
    int answers; /* the most examples to answer; plain text asks nothing, and is passed over */
    int tokens;  /* the longest answer; 0 for twice the right one, and a little more */
} answer_limits;

/* Takes a job whose weights are open, and that has a validation set. Answers are greedy. Free
 * `out->pool` whatever the status. */
status answers_collect(job *task, const peft_adapter *tuned, answer_limits limits, answer_list *out,
                       error *err);

/* The model's own stop tokens, and those that ended the turns of the job's data. */
stop_tokens answers_stop_tokens(const job *task);

#endif
