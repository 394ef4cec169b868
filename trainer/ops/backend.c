#include "ops/backend.h"

#include <stdlib.h>

status backend_write_floats(backend *self, view to, const float *values, error *err)
{
    if (to.type != TYPE_F64)
        return self->calls->write(self, to, values, err);
    const size_t count = (size_t)to.rows * to.cols;
    double *wide = calloc(count + 1, sizeof *wide);
    if (!wide)
        return error_memory(err, "writing a tensor");
    for (size_t i = 0; i < count; i++)
        wide[i] = values[i];
    const status st = self->calls->write(self, to, wide, err);
    free(wide);
    return st;
}

status backend_read_floats(backend *self, view from, float *values, error *err)
{
    if (from.type != TYPE_F64)
        return self->calls->read(self, from, values, err);
    const size_t count = (size_t)from.rows * from.cols;
    double *wide = calloc(count + 1, sizeof *wide);
    if (!wide)
        return error_memory(err, "reading a tensor");
    const status st = self->calls->read(self, from, wide, err);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)wide[i];
    free(wide);
    return st;
}

void backend_close(backend *self)
{
    if (self)
        self->calls->close(self);
}
