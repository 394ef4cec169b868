/* How a model's answer compares with the right one. A leading <think> block is not judged. */
#ifndef VULKORA_APP_SCORING_H
#define VULKORA_APP_SCORING_H

typedef enum {
    SCORE_EXACT_MATCH,     /* the same text, but for white space at its ends */
    SCORE_VALID_JSON,      /* where the right answer is a JSON object or array: this one is too */
    SCORE_TOOL_CALL_MATCH, /* where either calls tools: the same ones, with equal arguments */
    SCORE_COUNT
} score_kind;

typedef enum {
    VERDICT_NONE, /* the score does not apply to this example */
    VERDICT_WRONG,
    VERDICT_RIGHT,
} verdict;

verdict score_answer(score_kind kind, const char *expected, const char *answer);

#endif
