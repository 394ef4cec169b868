/* The part that back ends share when their tensors are in host memory and their runs finish before
 * they return. Make it the first member of the back end's struct. */
#ifndef VULKORA_OPS_HOST_BACKEND_H
#define VULKORA_OPS_HOST_BACKEND_H

#include "ops/backend.h"
#include "ops/placement.h"

typedef struct {
    backend base;
    const program *code;
    placement layout;
    unsigned char **blocks; /* every tensor is aligned to 64 bytes */
    double totals[TOTALS_LIMIT];
} host_backend;

/* What host_prepare takes for the tensors. */
status host_measure(const program *code, memory_use *out, error *err);
status host_prepare(host_backend *self, const program *code, error *err);
void host_release(host_backend *self);

/* The first element of a view that is present. */
static inline void *host_first(const host_backend *self, view v)
{
    const tensor_place place = self->layout.places[v.tensor];
    return self->blocks[place.block] + place.offset + v.offset * element_bytes(v.type);
}

/* The same, or nullptr for an absent view. */
static inline void *host_address(const host_backend *self, view v)
{
    return view_present(v) ? host_first(self, v) : nullptr;
}

/* Ready for a backend_calls table. host_profile times each op through the table's `run`. */
status host_write(backend *self, view to, const void *data, error *err);
status host_read(backend *self, view from, void *data, error *err);
status host_submit(backend *self, view totals, error *err);
status host_wait(backend *self, double totals[TOTALS_LIMIT], bool *repeat, error *err);
status host_profile(backend *self, op_range ops, double *seconds, error *err);

#endif
