#include "train/metrics_read.h"

#include "base/json.h"

#include <math.h>
#include <string.h>

static double number_in(const json_t *line, const char *key)
{
    const json_t *value = json_member(line, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

status metrics_parse(const char *lines, buffer *steps, error *err)
{
    const char *end;
    for (size_t number = 1; (end = strchr(lines, '\n')); lines = end + 1, number++) {
        json_t *line = json_loadb(lines, (size_t)(end - lines), 0, nullptr);
        const step_metrics step = {.step = json_integer_value(json_member(line, "step")),
                                   .epoch = number_in(line, "epoch"),
                                   .loss = number_in(line, "loss"),
                                   .grad_norm = number_in(line, "grad_norm"),
                                   .learning_rate = number_in(line, "learning_rate"),
                                   .tokens = json_integer_value(json_member(line, "tokens")),
                                   .seconds = number_in(line, "seconds"),
                                   .evaluated = json_object_get(line, "eval_loss") != nullptr,
                                   .eval_loss = number_in(line, "eval_loss")};
        json_decref(line);
        if (step.step < 1)
            return error_set(err, ERR_INPUT, "line %zu is not a step's metrics; remove it", number);
        buffer_append(steps, &step, sizeof step);
    }
    return steps->failed ? error_memory(err, "reading metrics") : OK;
}
