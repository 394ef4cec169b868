/* Reads the entries' files into a dataset. One thread cuts a few megabytes into rows, all threads
 * convert them, and the results are stored in file order, whatever the number of threads. */
#ifndef VULKORA_DATASETS_INGEST_H
#define VULKORA_DATASETS_INGEST_H

#include "datasets/state.h"

/* `builders` has one for each of the request's threads. */
status ingest_entries(dataset *self, example_builder *builders, const dataset_list *entries,
                      set_kind set, error *err);

#endif
