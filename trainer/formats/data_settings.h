/* Everything a config says about data. Fields carry Axolotl's key names and meanings.
 *
 * A zeroed field means "not set", except where a default is marked as the parser's. The structs own
 * nothing. Values that are names from a fixed set stay text here; datasets/ checks them. */
#ifndef VULKORA_FORMATS_DATA_SETTINGS_H
#define VULKORA_FORMATS_DATA_SETTINGS_H

#include <stddef.h>

/* A YAML list of strings. A single string is a list of one. */
typedef struct {
    const char *const *items;
    size_t count;
} text_list;

/* `type:` given as a mapping: an instruction format of the user's own, with no chat template. */
typedef struct {
    bool given;                    /* `type` was a mapping; not itself a key */
    const char *system_prompt;     /* for rows without a system column */
    const char *system_format;     /* "{system}" */
    const char *field_system;      /* "system" */
    const char *field_instruction; /* "instruction" */
    const char *field_input;       /* "input" */
    const char *field_output;      /* "output" */
    const char *format;            /* "{instruction} {input} " */
    const char *no_input_format;   /* "{instruction} " */
} custom_format;

/* `message_property_mappings`: the keys of a message that hold its role and its content. */
typedef struct {
    const char *role;    /* "role", or "from" */
    const char *content; /* "content", or "value" */
} message_properties;

/* `roles`: further names that the data uses for each role. */
typedef struct {
    text_list system, user, assistant, tool;
} role_names;

/* One entry of `datasets` or `test_datasets`. */
typedef struct {
    /* Where the rows are. */
    const char *path;     /* a file, a folder or a Hub dataset; required */
    const char *name;     /* the Hub dataset's configuration, or a subfolder */
    const char *split;    /* "train"; may be sliced: "train[:20%]", "train[100:200]" */
    const char *revision; /* of a Hub dataset: "main" */
    text_list data_files; /* paths or glob patterns under `path`: all the split's files */
    const char *ds_type;  /* json, csv, tsv, parquet or text: from each file's extension */

    /* What a row means. */
    const char *type;           /* chat_template, alpaca, completion, input_output: detected */
    custom_format custom;       /* `type` as a mapping */
    const char *field;          /* the column of plain text: "text" */
    const char *field_messages; /* the column of messages: "messages", or "conversations" */
    const char *field_tools;    /* the column of tool definitions: "tools" */
    const char *field_thinking; /* a message's reasoning: "reasoning_content" */
    const char *template_thinking_key; /* the template's name for it: "reasoning_content" */
    /* Our own keys: the columns of a pair, which goes through the chat template. */
    const char *field_prompt, *field_completion;
    const char *field_system; /* "system" */

    /* As the top-level keys. A run has one template, so all that are set must agree. */
    const char *chat_template, *chat_template_jinja;

    message_properties message_property_mappings;
    const char *message_field_role, *message_field_content; /* older spellings of the above */
    role_names roles;
    bool drop_system_message;

    /* Which turns are trained. */
    text_list roles_to_train;           /* [assistant] */
    const char *message_field_training; /* a message's own true or false: "weight" */
    const char *train_on_eos;           /* which terminators: turn (default), all, last or none */
    const char *train_on_eot;           /* the same, and wins over train_on_eos */
} dataset_settings;

typedef struct {
    const dataset_settings *items;
    size_t count;
} dataset_list;

/* `special_tokens`: each must already be a token of the model's vocabulary. */
typedef struct {
    const char *bos_token, *eos_token; /* replace the tokenizer's, in templates and after texts */
    const char *pad_token, *unk_token; /* seen only by templates, since nothing is padded */
} special_token_settings;

typedef struct {
    dataset_list datasets;      /* joined into one training set */
    dataset_list test_datasets; /* the validation set */
    double val_set_size; /* or else rows held out of `datasets`: a share below 1, or a count */

    int sequence_len; /* the longest example, in tokens: from the data, within the model's limit */
    /* For a longer example: drop (default), truncate or raise. Plain text is split instead. */
    const char *excess_length_strategy;
    bool train_on_inputs; /* train on prompts too */

    /* tokenizer_default (default), jinja, tokenizer_default_fallback_NAME, or a format's NAME. */
    const char *chat_template;
    const char *chat_template_jinja; /* a template's source, or the path of a file with it */
    special_token_settings special_tokens;
    text_list eot_tokens; /* tokens that end a turn: found from the template */

    /* A step is micro_batch_size * gradient_accumulation_steps examples or, with sample_packing,
     * that many bins of sequence_len tokens. The parser's default for each is at least 1. */
    int micro_batch_size, gradient_accumulation_steps;
    bool sample_packing;
    bool curriculum_sampling; /* keep the files' order instead of shuffling each epoch */
    bool share_prefixes;      /* our own key; the parser's default is true */
} data_settings;

#endif
