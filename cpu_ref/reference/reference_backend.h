/* Every op in plain f64, on one thread: slow and obvious. The other back ends are held to it. */
#ifndef VULKORA_REFERENCE_BACKEND_H
#define VULKORA_REFERENCE_BACKEND_H

#include "ops/backend.h"

status reference_backend_open(backend **out, error *err);

#endif
