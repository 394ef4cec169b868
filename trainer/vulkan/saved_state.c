/* What a checkpoint needs for a resumed run to give the same bytes, as JSON: the kernel choices,
 * and the exponents of the scales. */
#include "base/log.h"
#include "base/numbers.h"
#include "vulkan/engine.h"

#include <math.h>
#include <stdlib.h>

static_assert(CONVERTED_VALUES >= 1 << 16, "engine.floats must hold every scale");

status engine_save_state(backend *base, buffer *out, error *err)
{
    engine *self = (engine *)base;
    queue_download(&self->commands, self->memory.scales, self->floats);
    TRY(queue_status(&self->commands, err));

    json_t *kernels = json_object(), *scales = json_array();
    bool whole = choices_write(&self->choices, kernels);
    for (int slot = 0; slot < self->memory.slots.count; slot++)
        whole &= json_array_append_new(scales, json_integer(ilogbf(self->floats[slot]))) == 0;
    json_t *state =
        json_pack("{s:o, s:o, s:o}", "context", json_from_hash(choices_context(&self->target)),
                  "kernels", kernels, "scales", scales);
    char *text = state && whole ? json_dumps(state, JSON_COMPACT) : nullptr;
    const status st = text ? OK : error_memory(err, "saving the kernel choices");
    if (text)
        buffer_append_text(out, text);
    free(text);
    json_decref(state);
    return st;
}

static void restore_scales(engine *self, const json_t *scales)
{
    const size_t count = (size_t)self->memory.slots.count;
    if (json_array_size(scales) != count || self->target.operand != FORMAT_F16)
        return;
    for (size_t slot = 0; slot < count; slot++) {
        const json_int_t exponent = slot > 0 ? json_integer_value(json_array_get(scales, slot)) : 0;
        self->floats[slot] =
            ldexpf(1, (int)MAX(-SCALE_EXPONENT_LIMIT, MIN(exponent, SCALE_EXPONENT_LIMIT)));
    }
    queue_upload(&self->commands, self->floats, self->memory.scales);
}

status engine_restore_state(backend *base, const void *text, size_t size, error *err)
{
    engine *self = (engine *)base;
    json_t *state = json_loadb(text, size, 0, nullptr); /* another back end's is no error */
    if (json_to_hash(json_member(state, "context")) == choices_context(&self->target)) {
        choices_read(&self->choices, &self->target, json_member(state, "kernels"));
        restore_scales(self, json_member(state, "scales"));
    } else {
        log_note("The checkpoint was made with another device, driver or kernels, so the run "
                 "continues within rounding, not to the bit");
    }
    json_decref(state);
    return queue_status(&self->commands, err);
}
