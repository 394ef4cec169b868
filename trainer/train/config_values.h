/* Checks values against the key tables, and stores them in their fields. */
#ifndef VULKORA_TRAIN_CONFIG_VALUES_H
#define VULKORA_TRAIN_CONFIG_VALUES_H

#include "train/config_keys.h"
#include "train/config_yaml.h"

/* Where values come from. */
typedef struct {
    const char *file; /* nullptr for the command line */
    arena *pool;      /* holds the nodes, and receives what the fields point to */
    buffer *ignored;  /* gathers the names of keys that have no effect */
    error *err;
} config_source;

/* Stores `value` in the key's field of `record`. A null stores nothing. */
status config_store(const config_source *source, const config_key *key, const config_node *value,
                    void *record);

/* The same for a child of a mapping, whose key may also be foreign or unknown. */
status config_store_pair(const config_source *source, const key_table *table,
                         const config_node *pair, void *record);

/* Fails if an earlier child of the mapping has this child's key. */
status config_check_unique(const config_source *source, const config_node *mapping,
                           const config_node *pair);

/* Appends what the key takes, such as "a whole number from 1 to 256". */
void config_describe_values(const config_key *key, buffer *out);

#endif
