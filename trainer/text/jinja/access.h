/* Reaching into values. What is missing is undefined, but reaching into that is a failure. */
#ifndef VULKORA_TEXT_JINJA_ACCESS_H
#define VULKORA_TEXT_JINJA_ACCESS_H

#include "text/jinja/runtime.h"

/* owner.name, which prefers a method, and owner[key], which prefers an entry. */
value value_attribute(runtime *rt, value owner, value name);
value value_item(runtime *rt, value owner, value key);

/* A method, or a member of a namespace or a loop; never an entry. ABSENT if there is none. */
value value_own_attribute(runtime *rt, value owner, value name);

/* owner[start:stop:step]; the bounds may be ABSENT or none. */
value value_slice(runtime *rt, value owner, value start, value stop, value step);

/* Digits give an integer, and other text stays as it is. */
value key_from_text(value text);

#endif
