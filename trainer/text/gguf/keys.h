/* What both directions know about a GGUF's tokenizer. */
#ifndef VULKORA_TEXT_GGUF_KEYS_H
#define VULKORA_TEXT_GGUF_KEYS_H

#include <jansson.h>
#include <strings.h>

#define GGML_KEY(name) "tokenizer.ggml." name

/* The values of token_type. */
typedef enum {
    KIND_NORMAL = 1,
    KIND_UNKNOWN,
    KIND_CONTROL,
    KIND_USER_DEFINED,
    KIND_UNUSED,
    KIND_BYTE,
} token_kind;

typedef enum {
    ROLE_BOS,
    ROLE_EOS,
    ROLE_UNK,
    ROLE_PAD,
    ROLE_EOT,
    ROLE_EOM,
    ROLE_COUNT
} gguf_role;

static const struct {
    const char *id_key;   /* in the GGUF */
    const char *name_key; /* in tokenizer_config.json */
} GGUF_ROLES[ROLE_COUNT] = {
    [ROLE_BOS] = {GGML_KEY("bos_token_id"), "bos_token"},
    [ROLE_EOS] = {GGML_KEY("eos_token_id"), "eos_token"},
    [ROLE_UNK] = {GGML_KEY("unknown_token_id"), "unk_token"},
    [ROLE_PAD] = {GGML_KEY("padding_token_id"), "pad_token"},
    [ROLE_EOT] = {GGML_KEY("eot_token_id"), "eot_token"},
    [ROLE_EOM] = {GGML_KEY("eom_token_id"), "eom_token"},
};

/* No key says that special tokens take in the white space after them. llama.cpp goes by the name
 * of the model. */
static inline bool is_named_phi3(const json_t *metadata)
{
    const char *name = json_string_value(json_object_get(metadata, "general.name"));
    for (; name && *name; name++)
        if (strncasecmp(name, "phi-3", 5) == 0 || strncasecmp(name, "phi3", 4) == 0)
            return true;
    return false;
}

#endif
