/* A command's own options. Those that override a config are passed on to config_load. */
#ifndef VULKORA_APP_ARGUMENTS_H
#define VULKORA_APP_ARGUMENTS_H

#include "base/error.h"

#include <jansson.h>
#include <stddef.h>

/* Exactly one of the pointers is set. What it points to is left alone if the option is absent. */
typedef struct {
    const char *name; /* "max-tokens"; users may write _ for - */
    bool *flag;
    const char **text;
    int *integer;
    double *number;
    double low, high; /* of an integer or a number */
} option;

typedef struct {
    const char *operand; /* "CONFIG" or "MODEL"; nullptr where the command takes none */
    bool operand_is_optional;
    bool takes_config_keys;
    const option *options;
    size_t option_count;
} command_syntax;

typedef struct {
    const char *operand;
    int override_count;
    char *const *overrides; /* the front of `words`, which is rearranged */
} arguments;

/* Every failure is ERR_USAGE. */
status arguments_parse(const command_syntax *syntax, int count, char **words, arguments *out,
                       error *err);

/* Prints a command's --json result, and releases it. nullptr counts as a failed allocation. */
status print_json_result(json_t *result, error *err);

#endif
