/* Parquet, through DuckDB. Before version 1.1 it buffers 100,000 rows of a streamed result, however
 * large they are, so each query asks for a window of rows, sized by the rows of the one before. */
#include "base/numbers.h"
#include "datasets/parquet_values.h"
#include "datasets/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* DuckDB sees the file by its descriptor, so that no character of the path can be read as SQL, as
 * a pattern or as a URL. */
#define SQL_FILE "'/dev/fd/%d'"
constexpr size_t WINDOW_BYTES = 128 * MIB;

constexpr int SMALLEST_WINDOW = 2048; /* in rows: DuckDB decodes this many at once */

typedef struct {
    row_reader reader;
    duckdb_api duck;
    int descriptor;
    duckdb_database database;
    duckdb_connection connection;
    duckdb_result result;
    duckdb_data_chunk chunk;
    idx_t row_in_chunk;
    buffer columns; /* the SELECT list */
    int64_t row, window_start, window_end;
    size_t window_bytes; /* so far */
} parquet_reader;

static status duckdb_failed(const char *message, error *err)
{
    message = message ? message : "no reason given";
    return error_set(err, ERR_INPUT, "it cannot be read as Parquet: %.*s",
                     (int)strcspn(message, "\n"), message);
}

/* Replaces the result, and frees the query. */
static status run_query(parquet_reader *self, buffer *query, error *err)
{
    const duckdb_api *duck = &self->duck;
    duck->destroy_result(&self->result);
    duckdb_prepared_statement statement = nullptr;
    status st = OK;
    if (query->failed)
        st = error_memory(err, "reading Parquet");
    else if (duck->prepare(self->connection, query->data, &statement) != DuckDBSuccess)
        st = duckdb_failed(duck->prepare_error(statement), err);
    else if (duck->execute_prepared_streaming(statement, &self->result) != DuckDBSuccess)
        st = duckdb_failed(duck->result_error(&self->result), err);
    duck->destroy_prepare(&statement);
    buffer_free(query);
    return st;
}

/* The first row of the row group that holds the next row. */
static status find_group_start(parquet_reader *self, long long *out, error *err)
{
    const duckdb_api *duck = &self->duck;
    buffer query = {};
    buffer_format(&query,
                  "SELECT coalesce(max(past), 0)::BIGINT FROM ("
                  "SELECT sum(size) OVER (ORDER BY id) AS past FROM ("
                  "SELECT DISTINCT row_group_id AS id, row_group_num_rows AS size "
                  "FROM parquet_metadata(" SQL_FILE "))) WHERE past <= %lld",
                  self->descriptor, (long long)self->row);
    TRY(run_query(self, &query, err));
    duckdb_data_chunk chunk = duck->stream_fetch_chunk(self->result);
    if (!chunk)
        return duckdb_failed(duck->result_error(&self->result), err);
    *out = *(const int64_t *)duck->vector_get_data(duck->data_chunk_get_vector(chunk, 0));
    duck->destroy_data_chunk(&chunk);
    return OK;
}

/* The scan may skip whole row groups only, since it holds on to all that it skips within one.
 * `greatest` keeps the last condition out of it. */
static status start_window(parquet_reader *self, error *err)
{
    const double rows = (double)(self->row - self->window_start);
    const int64_t fitting = (int64_t)(rows * WINDOW_BYTES / (double)MAX(self->window_bytes, 1));
    self->window_start = self->row;
    self->window_end = self->row + MAX(fitting, SMALLEST_WINDOW);
    self->window_bytes = 0;
    long long group_start = 0;
    if (self->row > 0)
        TRY(find_group_start(self, &group_start, err));
    buffer query = {};
    buffer_format(&query,
                  "SELECT %s FROM read_parquet(" SQL_FILE ", file_row_number = true) "
                  "WHERE file_row_number >= %lld AND file_row_number < %lld "
                  "AND greatest(file_row_number, 0) >= %lld",
                  buffer_text(&self->columns), self->descriptor, group_start,
                  (long long)self->window_end, (long long)self->window_start);
    return run_query(self, &query, err);
}

static status next_row(row_reader *reader, raw_row *out, error *err)
{
    parquet_reader *self = (parquet_reader *)reader;
    const duckdb_api *duck = &self->duck;
    *out = (raw_row){.kind = ROW_END};
    while (!self->chunk || self->row_in_chunk == duck->data_chunk_get_size(self->chunk)) {
        duck->destroy_data_chunk(&self->chunk);
        if (self->row == self->window_end)
            TRY(start_window(self, err));
        self->chunk = duck->stream_fetch_chunk(self->result);
        self->row_in_chunk = 0;
        if (!self->chunk) {
            const char *problem = duck->result_error(&self->result);
            return problem ? duckdb_failed(problem, err) : OK;
        }
    }
    *out = (raw_row){.kind = ROW_OBJECT, .line = ++self->row};
    const status st = parquet_read_row(duck, &self->result, self->chunk, self->row_in_chunk++,
                                       &out->object, &out->size, err);
    self->window_bytes += out->size;
    return st == OK ? OK : error_context(err, st, "row %lld", (long long)self->row);
}

/* One thread keeps the rows in order with the least memory, and nothing is ever downloaded. */
static status open_database(parquet_reader *self, error *err)
{
    static const char *const options[][2] = {
        {"threads", "1"},
        {"autoinstall_known_extensions", "false"},
        {"autoload_known_extensions", "false"},
    };
    const duckdb_api *duck = &self->duck;
    duckdb_config config = nullptr;
    duckdb_state state = duck->create_config(&config);
    for (size_t i = 0; state == DuckDBSuccess && i < COUNT_OF(options); i++)
        state = duck->set_config(config, options[i][0], options[i][1]);
    if (state == DuckDBSuccess)
        state = duck->open_ext(nullptr, &self->database, config, nullptr);
    duck->destroy_config(&config);
    if (state == DuckDBSuccess)
        state = duck->connect(self->database, &self->connection);
    return state == DuckDBSuccess ? OK : error_set(err, ERR_IO, "DuckDB did not start");
}

static void close_parquet(row_reader *reader)
{
    parquet_reader *self = (parquet_reader *)reader;
    const duckdb_api *duck = &self->duck;
    duck->destroy_data_chunk(&self->chunk);
    duck->destroy_result(&self->result);
    duck->disconnect(&self->connection);
    duck->close(&self->database);
    if (self->descriptor >= 0)
        close(self->descriptor);
    buffer_free(&self->columns);
    free(self);
}

status parquet_reader_open(const char *path, [[maybe_unused]] const dataset_settings *entry,
                           row_reader **out, error *err)
{
    duckdb_api duck;
    TRY(duckdb_api_load(&duck, err));
    parquet_reader *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening Parquet");
    self->reader = (row_reader){next_row, close_parquet};
    self->duck = duck;
    *out = &self->reader;
    self->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (self->descriptor < 0)
        return error_set(err, ERR_IO, "it cannot be opened: %s", strerror(errno));
    TRY(open_database(self, err));
    buffer query = {};
    buffer_format(&query, "SELECT * FROM read_parquet(" SQL_FILE ") LIMIT 0", self->descriptor);
    TRY(run_query(self, &query, err));
    return parquet_cast_columns(&self->duck, &self->result, &self->columns, err);
}
