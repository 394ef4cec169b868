/* The element types of safetensors, for its reader and its writer. */
#ifndef VULKORA_FORMATS_STORED_TYPES_H
#define VULKORA_FORMATS_STORED_TYPES_H

#include "formats/safetensors.h"

typedef struct {
    const char *name;
    stored_type type;
    size_t bits;
} stored_type_info;

/* nullptr for a name that the format does not have. */
const stored_type_info *stored_type_named(const char *name);
/* nullptr for STORED_OTHER. */
const stored_type_info *stored_type_of(stored_type type);

/* Sets `elements`, `bytes` and `type_name` from the shape. False if the size overflows, or is not a
 * whole number of bytes. */
bool stored_measure(stored_tensor *tensor, const stored_type_info *info);

#endif
