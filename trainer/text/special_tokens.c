#include "text/special_tokens.h"

const char *special_role_key(special_role role)
{
    static const char *const keys[SPECIAL_ROLE_COUNT] = {
        [SPECIAL_BOS] = "bos_token",   [SPECIAL_EOS] = "eos_token", [SPECIAL_UNK] = "unk_token",
        [SPECIAL_SEP] = "sep_token",   [SPECIAL_PAD] = "pad_token", [SPECIAL_CLS] = "cls_token",
        [SPECIAL_MASK] = "mask_token",
    };
    return keys[role];
}
