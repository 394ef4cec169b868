/* Builds one program twice, for the reference and for another back end, and compares the two. */
#ifndef VULKORA_TESTS_OP_HARNESS_H
#define VULKORA_TESTS_OP_HARNESS_H

#include "base/arena.h"
#include "base/random.h"
#include "ops/op_cases.h"

typedef struct {
    program code;
    precision_policy types;
    bool serving;
    random_stream random;
    float weight_mean; /* of every weight */
    buffer contents;   /* what to write to each input */
    arena pool;
} case_builder;

/* Each of these makes a tensor with some rows more than its view, as in a pass that is not full.
 * Those rows hold NaN where the tensor is only read, and must not change where it is written. */
view case_output(case_builder *b, element_type type, int rows, int cols);
view case_values(case_builder *b, element_type type, int rows, int cols, const void *values);
view case_random(case_builder *b, element_type type, int rows, int cols, double deviation);

/* A random weight, whose outputs are about as large as its inputs. */
int case_weight(case_builder *b, weight_format format, int rows, int cols);
int case_blocks(case_builder *b, const weight_run runs[WEIGHT_RUN_LIMIT], int cols);

void check_program(const backend_under_test *tested, void (*build)(case_builder *b));

#endif
