#include "datasets/ingest.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "datasets/json_row.h"
#include "datasets/row_builders.h"
#include "datasets/split.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>

constexpr size_t CHUNK_BYTES_PER_THREAD = 2 * MIB;
constexpr size_t CHUNK_BYTES_LIMIT = 32 * MIB;
constexpr double QUIET_SECONDS = 1.0; /* before progress is worth showing */

constexpr int CHUNK_ROWS = 8192;

typedef struct {
    raw_row raw;
    size_t offset; /* of its bytes, in the chunk */
    row_origin origin;

    const example_builder *builder; /* holds its packed examples */
    size_t packed_start, packed_size;
    unsigned notes;
    status outcome;
    bool model_failed;
    error *problem; /* on the heap, if the outcome is a failure and memory allowed */
} pending_row;

typedef struct {
    dataset *data;
    example_builder *builders;
    const dataset_settings *entry;
    hub_repo *repo; /* of the entry, or nullptr */
    set_kind set;
    double started;
    bool described; /* the report says how the entry is read */

    int64_t next_row, first_row, end_row; /* across the entry's files */
    pending_row *rows;
    size_t row_count, held_bytes;
    buffer bytes;
} ingest;

static status convert(const ingest *self, example_builder *builder, const pending_row *row,
                      error *err)
{
    const raw_row *raw = &row->raw;
    const char *bytes = buffer_text(&self->bytes) + row->offset;
    if (raw->kind == ROW_BAD)
        return error_set(err, ERR_INPUT, "%.*s", (int)raw->size, bytes);
    if (raw->kind == ROW_DOCUMENT)
        return build_document(builder, bytes, raw->size, !raw->text_after, err);
    if (raw->kind == ROW_OBJECT)
        return build_row(builder, raw->object, err);
    json_t *object = nullptr;
    TRY(json_row_parse(bytes, raw->size, &object, err));
    const status st = build_row(builder, object, err);
    json_decref(object);
    return st;
}

static void convert_pending(const ingest *self, example_builder *builder, pending_row *row)
{
    error problem;
    builder_begin_row(builder, self->entry, row->origin);
    row->builder = builder;
    row->packed_start = builder->packed.size;
    row->outcome = convert(self, builder, row, &problem);
    if (builder->packed.failed)
        row->outcome = error_memory(&problem, "building an example");
    row->packed_size = builder->packed.size - row->packed_start;
    row->notes = builder->notes;
    row->model_failed = builder->model_failed;
    if (row->outcome != OK) {
        row->problem = malloc(sizeof problem);
        if (row->problem)
            *row->problem = problem;
    }
}

static status note_bad_row(dataset *data, row_place place, const char *problem, error *err)
{
    note_tally *tally = &data->report.notes[NOTE_BAD];
    if (tally->rows == 0)
        tally->first = place;
    if (tally->rows < BAD_ROWS_LISTED) {
        const char *copy = arena_format(&data->texts, "%s", problem);
        if (!copy)
            return error_memory(err, "listing the bad rows");
        data->report.bad_rows[tally->rows] = (bad_row){place, copy};
    }
    tally->rows++;
    return OK;
}

static bool ends_reading(const ingest *self, const pending_row *row)
{
    return row->outcome != OK &&
           (!self->data->request.skip_bad_rows || row->outcome != ERR_INPUT || row->model_failed);
}

static status store_failure(const ingest *self, const pending_row *row, error *err)
{
    if (!row->problem)
        return error_memory(err, "reading a row");
    const row_place place = dataset_place(self->data, row->origin);
    if (!ends_reading(self, row))
        return note_bad_row(self->data, place, row->problem->message, err);
    *err = *row->problem;
    if (row->model_failed)
        return row->outcome;
    return error_context(err, row->outcome, "%s: %s %lld", place.path, place.unit,
                         (long long)place.number);
}

static status describe_entry(ingest *self, const pending_row *row, error *err)
{
    buffer *out = &self->data->readings;
    json_t *object = json_incref(row->raw.object);
    if (row->raw.kind == ROW_JSON)
        TRY(json_row_parse(self->bytes.data + row->offset, row->raw.size, &object, err));
    buffer_format(out, "%s: read as %s", self->entry->path, object ? "" : "plain text");
    if (object)
        describe_row_format(self->entry, object, out);
    buffer_append_text(out, "\n");
    json_decref(object);
    self->data->report.readings = out->data;
    self->described = true;
    return out->failed ? error_memory(err, "reading the data") : OK;
}

static status store_row(ingest *self, const pending_row *row, error *err)
{
    dataset *data = self->data;
    data->report.rows += !row->raw.text_before;
    if (row->outcome != OK)
        return store_failure(self, row, err);
    if (!self->described)
        TRY(describe_entry(self, row, err));
    unsigned notes = row->notes;
    if (row->raw.kind == ROW_DOCUMENT && (row->raw.text_before || row->raw.text_after))
        notes = row->raw.text_before ? 0 : 1u << NOTE_SPLIT;
    dataset_tally(data, notes, row->origin);
    if (row->packed_size == 0)
        return OK;
    return token_store_append(&data->store, row->builder->packed.data + row->packed_start,
                              row->packed_size, &data->sets[self->set].examples, err);
}

static void drop_pending(ingest *self)
{
    for (size_t i = 0; i < self->row_count; i++) {
        json_decref(self->rows[i].raw.object);
        free(self->rows[i].problem);
    }
    for (int i = 0; i < self->data->request.threads; i++)
        buffer_truncate(&self->builders[i].packed, 0);
    buffer_truncate(&self->bytes, 0);
    self->row_count = self->held_bytes = 0;
}

/* Threads take several rows at a time, unless the rows are few and so probably large. They skip
 * the rows after one that ends the reading. */
static void convert_all_pending(ingest *self, int threads)
{
    atomic_size_t end = self->row_count;
#pragma omp parallel for schedule(dynamic, 1 + self->row_count / 64 / (size_t)threads) \
    num_threads(threads)
    for (size_t i = 0; i < self->row_count; i++) {
        if (i >= atomic_load(&end))
            continue;
        convert_pending(self, &self->builders[omp_get_thread_num()], &self->rows[i]);
        if (ends_reading(self, &self->rows[i]))
            atomic_store(&end, i);
    }
}

static void show_progress(const ingest *self, bool last)
{
    if (clock_seconds() - self->started > QUIET_SECONDS)
        log_progress(last, "Preparing the data: %lld rows", (long long)self->data->report.rows);
}

static status flush(ingest *self, error *err)
{
    const size_t count = self->row_count;
    status st = self->bytes.failed ? error_memory(err, "reading the data") : OK;
    if (st == OK && count > 0)
        convert_all_pending(self, self->data->request.threads);
    for (size_t i = 0; st == OK && i < count; i++)
        st = store_row(self, &self->rows[i], err);
    drop_pending(self);
    if (st == OK)
        show_progress(self, false);
    return st;
}

static status add_row(ingest *self, const raw_row *raw, size_t file, error *err)
{
    self->rows[self->row_count++] = (pending_row){
        .raw = *raw,
        .offset = self->bytes.size,
        .origin = {(int32_t)file, raw->line},
    };
    if (raw->bytes)
        buffer_append(&self->bytes, raw->bytes, raw->size);
    self->held_bytes += raw->size;
    const size_t limit =
        MIN(CHUNK_BYTES_PER_THREAD * (size_t)self->data->request.threads, CHUNK_BYTES_LIMIT);
    return self->row_count == CHUNK_ROWS || self->held_bytes >= limit ? flush(self, err) : OK;
}

/* The rows before a file's fault are converted first, so that the earliest fault is reported. */
static status file_failed(ingest *self, size_t file, status st, error *err)
{
    const error fault = *err;
    TRY(flush(self, err));
    *err = fault;
    return error_context(err, st, "%s", dataset_file(self->data, file)->path);
}

static status read_rows(ingest *self, row_reader *reader, size_t file, error *err)
{
    for (raw_row raw = {}; raw.text_after || self->next_row < self->end_row;) {
        const status st = reader->next(reader, &raw, err);
        if (st != OK)
            return file_failed(self, file, st, err);
        if (raw.kind == ROW_END)
            break;
        self->next_row += !raw.text_before;
        if (self->next_row > self->first_row)
            TRY(add_row(self, &raw, file, err));
        else
            json_decref(raw.object);
    }
    return OK;
}

/* Takes the rows [first_row, end_row) of the files from `first_file` on. */
static status read_files(ingest *self, size_t first_file, error *err)
{
    self->next_row = 0;
    const size_t files = self->data->files.size / sizeof(source_file);
    for (size_t i = first_file; i < files && self->next_row < self->end_row; i++) {
        source_file *file = (source_file *)self->data->files.data + i;
        TRY(source_fetch(file, self->repo, &self->data->texts, err));
        row_reader *reader = nullptr;
        status st = file->kind->open(file->path, self->entry, &reader, err);
        st = st == OK ? read_rows(self, reader, i, err) : file_failed(self, i, st, err);
        if (reader)
            reader->close(reader);
        TRY(st);
    }
    return flush(self, err);
}

static status read_entry(ingest *self, error *err)
{
    const dataset_settings *entry = self->entry;
    dataset *data = self->data;
    split_spec split;
    TRY(split_parse(entry->split ? entry->split : "train", &split, err));
    const size_t first_file = data->files.size / sizeof(source_file);
    const bool named = entry->split || self->set == SET_TRAIN;
    TRY(sources_find(entry, named ? split.name : nullptr, &data->texts, &data->files, &self->repo,
                     err));
    data->report.files = (int64_t)(data->files.size / sizeof(source_file));

    self->next_row = self->first_row = self->end_row = INT64_MAX;
    if (split_needs_count(&split))
        TRY(read_files(self, first_file, err)); /* takes no row, and so only counts them */
    split_range(&split, self->next_row, &self->first_row, &self->end_row);
    const int64_t rows_before = data->report.rows;
    TRY(read_files(self, first_file, err));
    if (data->report.rows == rows_before)
        return error_set(err, ERR_INPUT, "%s has no rows%s%s", entry->path,
                         entry->split ? " in the split " : "", entry->split ? entry->split : "");
    return OK;
}

status ingest_entries(dataset *self, example_builder *builders, const dataset_list *entries,
                      set_kind set, error *err)
{
    ingest job = {
        .data = self,
        .builders = builders,
        .set = set,
        .started = clock_seconds(),
        .rows = calloc(CHUNK_ROWS, sizeof(pending_row)),
    };
    status st = job.rows ? OK : error_memory(err, "reading the data");
    for (size_t i = 0; st == OK && i < entries->count; i++) {
        job.entry = &entries->items[i];
        job.described = false;
        st = read_entry(&job, err);
        hub_repo_close(job.repo);
        job.repo = nullptr;
    }
    if (st == OK && entries->count > 0)
        show_progress(&job, true);
    drop_pending(&job);
    buffer_free(&job.bytes);
    free(job.rows);
    return st;
}
