/* Whole-model checks for every back end, on the tiny Llama, Qwen2 and Qwen3 of fixtures/models.
 * Each fails the running test on any difference beyond the back end's bound. */
#ifndef VULKORA_TESTS_MODEL_CASES_H
#define VULKORA_TESTS_MODEL_CASES_H

#include "ops/op_cases.h"

/* The gradient, and the losses of ten AdamW steps, against transformers and PEFT. */
void check_training_against_peft(const backend_under_test *tested);

/* The gradient against the reference's: with dropout, in several passes, and with recomputation,
 * chunks and offloading. A second run must give the same bytes. */
void check_gradients_against_reference(const backend_under_test *tested);

/* Logits through the KV cache, prefilled and then decoded, against transformers and PEFT. */
void check_logits_against_peft(const backend_under_test *tested);

#endif
