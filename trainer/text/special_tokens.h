/* The tokens to which a model gives a role, by their text. */
#ifndef VULKORA_TEXT_SPECIAL_TOKENS_H
#define VULKORA_TEXT_SPECIAL_TOKENS_H

typedef enum {
    SPECIAL_BOS,
    SPECIAL_EOS,
    SPECIAL_UNK,
    SPECIAL_SEP,
    SPECIAL_PAD,
    SPECIAL_CLS,
    SPECIAL_MASK,
    SPECIAL_ROLE_COUNT,
} special_role;

typedef struct {
    const char *text[SPECIAL_ROLE_COUNT]; /* nullptr where no token has the role */
} special_tokens;

/* "bos_token" and so on: the role's key in configs, and its variable in chat templates. */
const char *special_role_key(special_role role);

#endif
