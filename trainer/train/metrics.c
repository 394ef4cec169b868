#include "train/metrics.h"

#include <errno.h>
#include <math.h>
#include <string.h>

static status write_failed(const metrics_log *self, error *err)
{
    return error_set(err, ERR_IO, "cannot write %s: %s", self->path.text, strerror(errno));
}

status metrics_open(const char *folder, const char *earlier_lines, bool tensorboard,
                    metrics_log *out, error *err)
{
    *out = (metrics_log){};
    buffer_append_text(&out->lines, earlier_lines);
    TRY(path_format(&out->path, err, "%s/" METRICS_FILE, folder));
    TRY(file_write(out->path.text, earlier_lines, strlen(earlier_lines), err));
    out->stream = fopen(out->path.text, "ab");
    if (!out->stream)
        return write_failed(out, err);
    if (tensorboard)
        TRY(tensorboard_open(folder, &out->events, err));
    return tensorboard_add(&out->events, earlier_lines, err);
}

static void add_number(buffer *line, const char *key, double value)
{
    if (isfinite(value))
        buffer_format(line, ", \"%s\": %.9g", key, value);
    else
        buffer_format(line, ", \"%s\": null", key);
}

status metrics_add(metrics_log *self, const step_metrics *metrics, error *err)
{
    buffer *lines = &self->lines;
    const size_t start = lines->size;
    buffer_format(lines, "{\"step\": %lld", (long long)metrics->step);
    add_number(lines, "epoch", metrics->epoch);
    add_number(lines, "loss", metrics->loss);
    add_number(lines, "grad_norm", metrics->grad_norm);
    add_number(lines, "learning_rate", metrics->learning_rate);
    buffer_format(lines, ", \"tokens\": %lld", (long long)metrics->tokens);
    add_number(lines, "seconds", metrics->seconds);
    if (metrics->evaluated)
        add_number(lines, "eval_loss", metrics->eval_loss);
    buffer_append_text(lines, "}\n");
    if (lines->failed)
        return error_memory(err, "recording metrics");
    if (fputs(lines->data + start, self->stream) < 0 || fflush(self->stream) != 0)
        return write_failed(self, err);
    return tensorboard_add(&self->events, lines->data + start, err);
}

void metrics_close(metrics_log *self)
{
    if (self->stream)
        fclose(self->stream);
    tensorboard_close(&self->events);
    buffer_free(&self->lines);
    self->stream = nullptr;
}
