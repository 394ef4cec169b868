/* An event file is a series of records: a length, its checksum, an Event message in the wire format
 * of protocol buffers, and that message's checksum. Numbers are little-endian. */
#include "train/tensorboard.h"

#include "base/numbers.h"
#include "train/metrics_read.h"

#include <errno.h>
#include <time.h>

#define FILE_PREFIX "events.out.tfevents."
#define FILE_SUFFIX ".vulkora"

/* A field starts with a byte that holds its number and how its value is laid out. */
enum {
    VARINT = 0,
    FIXED_64 = 1,
    WITH_LENGTH = 2,
    FIXED_32 = 5,

    EVENT_WALL_TIME = 1 << 3 | FIXED_64,
    EVENT_STEP = 2 << 3 | VARINT,
    EVENT_FILE_VERSION = 3 << 3 | WITH_LENGTH,
    EVENT_SUMMARY = 5 << 3 | WITH_LENGTH,
    SUMMARY_VALUE = 1 << 3 | WITH_LENGTH,
    VALUE_TAG = 1 << 3 | WITH_LENGTH,
    VALUE_SCALAR = 2 << 3 | FIXED_32,
};

/* The longest, a step's record with every scalar, is under 200 bytes. */
typedef struct {
    unsigned char bytes[512];
    size_t size;
} message;

static void put_fixed(message *self, uint64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        self->bytes[self->size++] = (unsigned char)(value >> 8 * i);
}

static void put_varint(message *self, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        put_fixed(self, value | 0x80, 1);
    put_fixed(self, value, 1);
}

static void put_bytes(message *self, const void *bytes, size_t size)
{
    memcpy(self->bytes + self->size, bytes, size);
    self->size += size;
}

static void put_with_length(message *self, int field, const void *bytes, size_t size)
{
    put_varint(self, field);
    put_varint(self, size);
    put_bytes(self, bytes, size);
}

/* CRC-32C, then rotated and offset as the record format asks. */
static uint32_t checksum(const message *data)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < data->size; i++) {
        crc ^= data->bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78u : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

/* An Event of the present time whose content is one field. Flushing finds any failure. */
static void write_event(FILE *stream, int64_t step, int field, const void *content, size_t size)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    const double seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    uint64_t seconds_bits;
    memcpy(&seconds_bits, &seconds, sizeof seconds_bits);

    message event = {}, record = {};
    put_varint(&event, EVENT_WALL_TIME);
    put_fixed(&event, seconds_bits, 8);
    put_varint(&event, EVENT_STEP);
    put_varint(&event, (uint64_t)step);
    put_with_length(&event, field, content, size);

    put_fixed(&record, event.size, 8);
    put_fixed(&record, checksum(&record), 4);
    put_bytes(&record, event.bytes, event.size);
    put_fixed(&record, checksum(&event), 4);
    fwrite(record.bytes, 1, record.size, stream);
}

static void put_scalar(message *summary, const char *tag, double scalar)
{
    message value = {};
    put_with_length(&value, VALUE_TAG, tag, strlen(tag));
    put_varint(&value, VALUE_SCALAR);
    put_fixed(&value, f32_bits((float)scalar), 4);
    put_with_length(summary, SUMMARY_VALUE, value.bytes, value.size);
}

/* The tags are those of transformers' Trainer, so that runs of both share a chart. */
static void write_step(FILE *stream, const step_metrics *step)
{
    message summary = {};
    put_scalar(&summary, "train/loss", step->loss);
    put_scalar(&summary, "train/grad_norm", step->grad_norm);
    put_scalar(&summary, "train/learning_rate", step->learning_rate);
    put_scalar(&summary, "train/epoch", step->epoch);
    put_scalar(&summary, "train/tokens_per_second", (double)step->tokens / step->seconds);
    if (step->evaluated)
        put_scalar(&summary, "eval/loss", step->eval_loss);
    write_event(stream, step->step, EVENT_SUMMARY, summary.bytes, summary.size);
}

static status flush(const tensorboard_log *self, error *err)
{
    if (self->stream && fflush(self->stream) == 0 && !ferror(self->stream))
        return OK;
    return error_set(err, ERR_IO, "cannot write %s: %s", self->path.text, strerror(errno));
}

static status remove_earlier_files(const char *folder, error *err)
{
    arena pool = {};
    char **names;
    size_t count = 0;
    status st = folder_list(folder, &pool, &names, &count, err);
    for (size_t i = 0; st == OK && i < count; i++) {
        file_path path;
        st = path_format(&path, err, "%s/%s", folder, names[i]);
        if (st == OK && path_has_suffix(names[i], FILE_SUFFIX))
            st = path_remove(path.text, err);
    }
    arena_free(&pool);
    return st;
}

status tensorboard_open(const char *run, tensorboard_log *out, error *err)
{
    *out = (tensorboard_log){};
    file_path folder;
    TRY(path_format(&folder, err, "%s/tensorboard", run));
    TRY(folder_create(folder.text, err));
    TRY(remove_earlier_files(folder.text, err));
    /* A running TensorBoard notices a new name, and not new contents under an old one. */
    TRY(path_format(&out->path, err, "%s/" FILE_PREFIX "%lld" FILE_SUFFIX, folder.text,
                    (long long)time(nullptr)));
    out->stream = fopen(out->path.text, "wb");
    static const char version[] = "brain.Event:2";
    if (out->stream)
        write_event(out->stream, 0, EVENT_FILE_VERSION, version, strlen(version));
    return flush(out, err);
}

status tensorboard_add(tensorboard_log *self, const char *metrics_lines, error *err)
{
    if (!self->stream)
        return OK;
    buffer parsed = {};
    const status st = metrics_parse(metrics_lines, &parsed, err);
    const step_metrics *steps = (const void *)parsed.data;
    for (size_t i = 0; i < parsed.size / sizeof *steps; i++)
        write_step(self->stream, &steps[i]);
    buffer_free(&parsed);
    return st == OK ? flush(self, err) : error_context(err, st, METRICS_FILE);
}

void tensorboard_close(tensorboard_log *self)
{
    if (self->stream)
        fclose(self->stream);
    self->stream = nullptr;
}
