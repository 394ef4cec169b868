/* A small SentencePiece vocabulary, as the metadata of a GGUF. */
#ifndef VULKORA_TESTS_TINY_VOCABULARY_H
#define VULKORA_TESTS_TINY_VOCABULARY_H

#include <jansson.h>

/* <unk>, <s> and </s>; the 256 bytes; ▁ a b é and some tokens made of them; the control tokens
 * <|user|>, <|assistant|> and <|end|>; the user-defined <tag>; and one of padding. `changes` holds
 * further members, as JSON with ' for each ", where null removes one. */
json_t *tiny_vocabulary(const char *changes);

/* Takes over `object`, and returns it with such changes. */
json_t *with_changes(json_t *object, const char *changes);

#endif
