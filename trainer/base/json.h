/* Whole JSON files, through Jansson. */
#ifndef VULKORA_BASE_JSON_H
#define VULKORA_BASE_JSON_H

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

/* Reads a file that holds one object. The caller releases it with json_decref. An integer beyond 64
 * bits is read as a real. */
status json_read_object(const char *path, json_t **out, error *err);

/* Writes an indented file, whole or not at all. A nullptr `value` counts as a failed allocation. */
status json_write_file(const char *path, const json_t *value, error *err);

/* The member, or nullptr when it is absent or null. */
json_t *json_member(const json_t *object, const char *key);

/* JSON has no NaN or infinity, so those become null. */
json_t *json_from_number(double value);

/* 64 bits as hexadecimal text, since JSON's numbers cannot hold them. Anything else reads as 0. */
json_t *json_from_hash(uint64_t hash);
uint64_t json_to_hash(const json_t *value);

#endif
