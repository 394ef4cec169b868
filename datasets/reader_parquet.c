/* Parquet, through DuckDB. The query casts every column to types that JSON has, and streams. */
#include "base/buffer.h"
#include "base/numbers.h"
#include "datasets/duckdb_api.h"
#include "datasets/input_limits.h"
#include "datasets/reader.h"
#include "text/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    row_reader reader;
    duckdb_api duck;
    int descriptor;
    duckdb_database database;
    duckdb_connection connection;
    duckdb_result result;
    duckdb_data_chunk chunk;
    idx_t row_in_chunk;
    int64_t row;
    size_t row_bytes, row_values; /* so far, against the limits */
} parquet_reader;

static status duckdb_failed(const char *message, error *err)
{
    message = message ? message : "no reason given";
    return error_set(err, ERR_INPUT, "it cannot be read as Parquet: %.*s",
                     (int)strcspn(message, "\n"), message);
}

/* Replaces the result. DuckDB sees the file by its descriptor, so that no character of the path
 * can be read as SQL, as a pattern or as a URL. */
static status run_query(parquet_reader *self, const char *columns, const char *limit, error *err)
{
    const duckdb_api *duck = &self->duck;
    duck->destroy_result(&self->result);
    buffer query = {0};
    buffer_format(&query, "SELECT %s FROM read_parquet('/dev/fd/%d') %s", columns, self->descriptor,
                  limit);
    duckdb_prepared_statement statement = NULL;
    status st = OK;
    if (query.failed)
        st = error_memory(err, "reading Parquet");
    else if (duck->prepare(self->connection, query.data, &statement) != DuckDBSuccess)
        st = duckdb_failed(duck->prepare_error(statement), err);
    else if (duck->execute_prepared_streaming(statement, &self->result) != DuckDBSuccess)
        st = duckdb_failed(duck->result_error(&self->result), err);
    duck->destroy_prepare(&statement);
    buffer_free(&query);
    return st;
}

static void append_identifier(buffer *sql, const char *name)
{
    buffer_append_text(sql, "\"");
    for (; *name; name++)
        buffer_format(sql, *name == '"' ? "\"%c" : "%c", *name);
    buffer_append_text(sql, "\"");
}

static const char *plain_scalar_type(duckdb_type type)
{
    switch (type) {
    case DUCKDB_TYPE_BOOLEAN:
        return "BOOLEAN";
    case DUCKDB_TYPE_TINYINT:
    case DUCKDB_TYPE_SMALLINT:
    case DUCKDB_TYPE_INTEGER:
    case DUCKDB_TYPE_BIGINT:
    case DUCKDB_TYPE_UTINYINT:
    case DUCKDB_TYPE_USMALLINT:
    case DUCKDB_TYPE_UINTEGER:
        return "BIGINT";
    case DUCKDB_TYPE_FLOAT:
    case DUCKDB_TYPE_DOUBLE:
        return "DOUBLE";
    case DUCKDB_TYPE_BLOB:
        return "BLOB";
    default:
        return "VARCHAR";
    }
}

/* Appends the type to cast to, and destroys `type`. False if it nests too deep. */
static bool append_plain_type(const duckdb_api *duck, duckdb_logical_type type, int depth,
                              buffer *sql)
{
    const duckdb_type id = duck->get_type_id(type);
    bool fits = depth <= ROW_NESTING_LIMIT;
    if (fits && id == DUCKDB_TYPE_LIST) {
        fits = append_plain_type(duck, duck->list_type_child_type(type), depth + 1, sql);
        buffer_append_text(sql, "[]");
    } else if (id == DUCKDB_TYPE_STRUCT) {
        for (idx_t i = 0; fits && i < duck->struct_type_child_count(type); i++) {
            char *name = duck->struct_type_child_name(type, i);
            buffer_append_text(sql, i == 0 ? "STRUCT(" : ", ");
            append_identifier(sql, name);
            buffer_append_text(sql, " ");
            duck->free(name);
            fits = append_plain_type(duck, duck->struct_type_child_type(type, i), depth + 1, sql);
        }
        buffer_append_text(sql, ")");
    } else {
        buffer_append_text(sql, plain_scalar_type(id));
    }
    duck->destroy_logical_type(&type);
    return fits;
}

static status start_stream(parquet_reader *self, error *err)
{
    const duckdb_api *duck = &self->duck;
    TRY(run_query(self, "*", "LIMIT 0", err));
    buffer columns = {0};
    status st = OK;
    for (idx_t i = 0; st == OK && i < duck->column_count(&self->result); i++) {
        buffer_format(&columns, "%sCAST(#%zu AS ", i == 0 ? "" : ", ", (size_t)i + 1);
        if (!append_plain_type(duck, duck->column_logical_type(&self->result, i), 1, &columns))
            st = error_set(err, ERR_INPUT, "column %zu nests deeper than the limit of %d",
                           (size_t)i + 1, ROW_NESTING_LIMIT);
        buffer_append_text(&columns, ") AS ");
        append_identifier(&columns, duck->column_name(&self->result, i));
    }
    if (st == OK)
        st = columns.failed ? error_memory(err, "reading Parquet")
                            : run_query(self, buffer_text(&columns), "", err);
    buffer_free(&columns);
    return st;
}

/* These give NULL when memory runs out or the row passes a limit. */
static json_t *read_value(parquet_reader *self, duckdb_vector vector, idx_t index);

/* Bytes that are not text, such as a picture, read as null. */
static json_t *read_string(parquet_reader *self, const duckdb_string_t *string)
{
    const size_t size = string->value.inlined.length;
    const char *text = self->duck.string_is_inlined(*string) ? string->value.inlined.inlined
                                                             : string->value.pointer.ptr;
    if (utf8_valid_length(text, size) < size)
        return json_null();
    self->row_bytes += size;
    return self->row_bytes > ROW_BYTES_LIMIT ? NULL : json_stringn_nocheck(text, size);
}

static json_t *read_list(parquet_reader *self, duckdb_vector vector, duckdb_list_entry entry)
{
    duckdb_vector items = self->duck.list_vector_get_child(vector);
    json_t *list = json_array();
    for (idx_t i = 0; i < entry.length; i++) {
        if (json_array_append_new(list, read_value(self, items, entry.offset + i)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* Parquet gives every struct the fields of all the others, as nulls. They are left out. */
static json_t *read_struct(parquet_reader *self, duckdb_vector vector, duckdb_logical_type type,
                           idx_t index)
{
    const duckdb_api *duck = &self->duck;
    json_t *object = json_object();
    for (idx_t i = 0; object && i < duck->struct_type_child_count(type); i++) {
        json_t *value = read_value(self, duck->struct_vector_get_child(vector, i), index);
        if (json_is_null(value))
            continue;
        char *name = duck->struct_type_child_name(type, i);
        if (json_object_set_new_nocheck(object, name, value) != 0) {
            json_decref(object);
            object = NULL;
        }
        duck->free(name);
    }
    return object;
}

static json_t *read_typed(parquet_reader *self, duckdb_vector vector, duckdb_logical_type type,
                          idx_t index)
{
    const void *data = self->duck.vector_get_data(vector);
    switch (self->duck.get_type_id(type)) {
    case DUCKDB_TYPE_BOOLEAN:
        return json_boolean(((const bool *)data)[index]);
    case DUCKDB_TYPE_BIGINT:
        return json_integer(((const int64_t *)data)[index]);
    case DUCKDB_TYPE_DOUBLE: {
        const double number = ((const double *)data)[index];
        return isfinite(number) ? json_real(number) : json_null();
    }
    case DUCKDB_TYPE_LIST:
        return read_list(self, vector, ((const duckdb_list_entry *)data)[index]);
    case DUCKDB_TYPE_STRUCT:
        return read_struct(self, vector, type, index);
    default:
        return read_string(self, (const duckdb_string_t *)data + index);
    }
}

static json_t *read_value(parquet_reader *self, duckdb_vector vector, idx_t index)
{
    const duckdb_api *duck = &self->duck;
    if (++self->row_values > ROW_VALUES_LIMIT)
        return NULL;
    if (!duck->validity_row_is_valid(duck->vector_get_validity(vector), index))
        return json_null();
    duckdb_logical_type type = duck->vector_get_column_type(vector);
    json_t *value = read_typed(self, vector, type, index);
    duck->destroy_logical_type(&type);
    return value;
}

static status read_columns(parquet_reader *self, json_t *row, error *err)
{
    const duckdb_api *duck = &self->duck;
    self->row_bytes = self->row_values = 0;
    for (idx_t i = 0; i < duck->column_count(&self->result); i++) {
        duckdb_vector column = duck->data_chunk_get_vector(self->chunk, i);
        if (json_object_set_new_nocheck(row, duck->column_name(&self->result, i),
                                        read_value(self, column, self->row_in_chunk)) == 0)
            continue;
        if (self->row_bytes <= ROW_BYTES_LIMIT && self->row_values <= ROW_VALUES_LIMIT)
            return error_memory(err, "reading Parquet");
        return error_set(err, ERR_INPUT, "row %lld passes the limit of %d MiB or of %d values",
                         (long long)self->row, ROW_MIB_LIMIT, ROW_VALUES_LIMIT);
    }
    return OK;
}

static status next_row(row_reader *reader, raw_row *out, error *err)
{
    parquet_reader *self = (parquet_reader *)reader;
    const duckdb_api *duck = &self->duck;
    *out = (raw_row){.kind = ROW_END};
    while (!self->chunk || self->row_in_chunk == duck->data_chunk_get_size(self->chunk)) {
        duck->destroy_data_chunk(&self->chunk);
        self->chunk = duck->stream_fetch_chunk(self->result);
        self->row_in_chunk = 0;
        if (!self->chunk) {
            const char *problem = duck->result_error(&self->result);
            return problem ? duckdb_failed(problem, err) : OK;
        }
    }
    self->row++;
    json_t *row = json_object();
    const status st = read_columns(self, row, err);
    self->row_in_chunk++;
    if (st != OK) {
        json_decref(row);
        return st;
    }
    *out = (raw_row){ROW_OBJECT, self->row, .object = row,
                     .size = self->row_bytes + sizeof(json_t) * self->row_values};
    return OK;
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
    duckdb_config config = NULL;
    duckdb_state state = duck->create_config(&config);
    for (size_t i = 0; state == DuckDBSuccess && i < COUNT_OF(options); i++)
        state = duck->set_config(config, options[i][0], options[i][1]);
    if (state == DuckDBSuccess)
        state = duck->open_ext(NULL, &self->database, config, NULL);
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
    free(self);
}

status parquet_reader_open(const char *path, const dataset_settings *entry, row_reader **out,
                           error *err)
{
    (void)entry;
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
    return start_stream(self, err);
}
