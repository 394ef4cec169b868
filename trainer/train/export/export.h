/* Writes a tuned model in the forms that other programs load. Weights pass through one tensor at a
 * time. A failed call may leave files behind, so give each a staging folder (staging.h). */
#ifndef VULKORA_TRAIN_EXPORT_EXPORT_H
#define VULKORA_TRAIN_EXPORT_EXPORT_H

#include "formats/peft.h"
#include "model/weight_store.h"
#include "text/chat_template.h"

typedef struct {
    const model_source *source;
    const weight_store *weights;
    const peft_adapter *adapter; /* nullptr for the base alone */

    const special_tokens *special; /* nullptr for a model without a tokenizer */
    const chat_template *chat;     /* nullptr for one without a template */
    bool omits_bos; /* training's prompts lacked the BOS that the tokenizer adds to plain text */
    stop_tokens stops;
    int32_t eos, terminator; /* what ends a text, and a turn; -1 for none */
    int threads;
} export_model;

/* A kind of GGUF file, by llama.cpp's name. Some mix formats. */
typedef struct {
    const char *name;
    int file_type; /* general.file_type */
    weight_format usual;
    weight_format head;
    weight_format sensitive; /* for V and the down projection of some layers */
    const char *finer;       /* the type to try where this one loses too much, or nullptr */
} export_type;

/* Takes either letter case. Fails with ERR_USAGE. */
status export_type_find(const char *name, const export_type **out, error *err);

/* One file, with the adapter merged in. */
status export_gguf(const export_model *model, const export_type *type, const char *path,
                   error *err);

/* config.json, generation_config.json and model.safetensors, with the adapter merged in. `format`
 * is a float format. */
status export_merged(const export_model *model, weight_format format, const char *folder,
                     error *err);

/* The tokenizer's files and the chat template, as training used them. */
status export_text_files(const export_model *model, const char *folder, error *err);

typedef struct {
    const char *name;       /* of the export's folder */
    const char *evaluation; /* a sentence, or nullptr */
    bool is_merged;
} card_facts;

/* README.md, for the Hub. */
status export_card(const export_model *model, const card_facts *facts, const char *folder,
                   error *err);

#endif
