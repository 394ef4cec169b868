/* The tables that drive parsing, writing, --help and the reference page. */
#ifndef VULKORA_TRAIN_CONFIG_KEYS_H
#define VULKORA_TRAIN_CONFIG_KEYS_H

#include "train/config.h"

typedef enum {
    KEY_TEXT,         /* const char * */
    KEY_PATH,         /* const char *: a place to write */
    KEY_INPUT,        /* const char *: a local path, if it exists */
    KEY_FLAG,         /* bool */
    KEY_INT,          /* int */
    KEY_SEED,         /* uint64_t */
    KEY_BYTES,        /* uint64_t */
    KEY_NUMBER,       /* double */
    KEY_CHOICE,       /* an enum */
    KEY_LIST,         /* text_list */
    KEY_NAMES,        /* text_list, which commas or spaces may also separate */
    KEY_MAPPING,      /* `members`, whose offsets are into the same record */
    KEY_DATASETS,     /* dataset_list, of `members` */
    KEY_DATASET_TYPE, /* text, or `members` */
} key_kind;

typedef enum {
    AFFECTS_RESULT,
    AFFECTS_SELECTION, /* the result, but only where evaluations pick it or stop the run */
    AFFECTS_NOTHING,
} key_effect;

typedef struct {
    const char *name; /* nullptr ends a list. A value is written under its first name. */
    int value;
    const char *notice;
} key_choice;

/* Keys of Axolotl's that have no field here. */
typedef struct {
    const char *names;    /* separated by spaces; "wandb_*" is a prefix. nullptr ends a list. */
    const char *harmless; /* the values that change nothing, likewise; "*" is any value at all */
    const char *remedy;   /* for other values, or nullptr for "remove it" */
} foreign_keys;

typedef struct key_table key_table;

typedef struct {
    const char *name;
    size_t offset; /* into a train_config or a dataset_settings */
    key_kind kind;
    const char *help;
    const char *fallback; /* the default, as a user would type it */
    double low, high;     /* the range of a number */
    bool below_high;      /* `high` itself is outside it */
    bool zero_matters;    /* zero differs from not set */
    key_effect effect;
    const key_choice *choices;
    const key_table *members;
    const char *heading; /* starts a group in the help */
} config_key;

struct key_table {
    const char *title;
    const config_key *keys;
    size_t count;
    const foreign_keys *foreign; /* or nullptr */
};

extern const key_table CONFIG_TABLE, CONFIG_DATASET_TABLE;
extern const foreign_keys CONFIG_FOREIGN_KEYS[], CONFIG_FOREIGN_DATASET_KEYS[],
    CONFIG_FOREIGN_TOKEN_KEYS[];

/* Names match in any letter case, and with dashes for underscores. These give nullptr for no match.
 */
bool config_same_name(const char *a, const char *b);
const config_key *config_key_find(const key_table *table, const char *name);
const foreign_keys *config_foreign_find(const key_table *table, const char *name);

/* Whether `word` is in a list such as foreign_keys.names. */
bool config_word_listed(const char *list, const char *word);

/* The nearest known key, kept in `pool`, or nullptr. */
const char *config_key_suggest(const key_table *table, const char *name, arena *pool);

#endif
