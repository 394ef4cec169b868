/* The batch_source of one set of examples. */
#ifndef VULKORA_DATASETS_BATCHES_H
#define VULKORA_DATASETS_BATCHES_H

#include "datasets/schedule.h"

/* `examples` is not empty. It and the store must outlive the source. */
status batches_create(const token_store *store, const example_list *examples, schedule_rules rules,
                      bool share_prefixes, batch_source **out, error *err);
void batches_free(batch_source *source);

#endif
