#include "datasets/parquet_values.h"

#include "datasets/input_limits.h"
#include "text/utf8.h"

#include <math.h>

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

status parquet_cast_columns(const duckdb_api *duck, duckdb_result *result, buffer *sql, error *err)
{
    for (idx_t i = 0; i < duck->column_count(result); i++) {
        buffer_format(sql, "%sCAST(#%zu AS ", i == 0 ? "" : ", ", (size_t)i + 1);
        if (!append_plain_type(duck, duck->column_logical_type(result, i), 1, sql))
            return error_set(err, ERR_INPUT, "column %zu nests deeper than the limit of %d",
                             (size_t)i + 1, ROW_NESTING_LIMIT);
        buffer_append_text(sql, ") AS ");
        append_identifier(sql, duck->column_name(result, i));
    }
    return sql->failed ? error_memory(err, "reading Parquet") : OK;
}

typedef struct {
    const duckdb_api *duck;
    size_t bytes, values; /* of the row so far, against the limits */
} value_reader;

/* These give nullptr when memory runs out or the row passes a limit. */
static json_t *read_value(value_reader *self, duckdb_vector vector, idx_t index);

/* Bytes that are not text, such as a picture, read as null. */
static json_t *read_string(value_reader *self, const duckdb_string_t *string)
{
    const size_t size = string->value.inlined.length;
    const char *text = self->duck->string_is_inlined(*string) ? string->value.inlined.inlined
                                                              : string->value.pointer.ptr;
    if (utf8_valid_length(text, size) < size)
        return json_null();
    self->bytes += size;
    return self->bytes > ROW_BYTES_LIMIT ? nullptr : json_stringn_nocheck(text, size);
}

static json_t *read_list(value_reader *self, duckdb_vector vector, duckdb_list_entry entry)
{
    duckdb_vector items = self->duck->list_vector_get_child(vector);
    json_t *list = json_array();
    for (idx_t i = 0; i < entry.length; i++) {
        if (json_array_append_new(list, read_value(self, items, entry.offset + i)) != 0) {
            json_decref(list);
            return nullptr;
        }
    }
    return list;
}

/* Parquet gives every struct the fields of all the others, as nulls. They are left out. */
static json_t *read_struct(value_reader *self, duckdb_vector vector, duckdb_logical_type type,
                           idx_t index)
{
    const duckdb_api *duck = self->duck;
    json_t *object = json_object();
    for (idx_t i = 0; object && i < duck->struct_type_child_count(type); i++) {
        json_t *value = read_value(self, duck->struct_vector_get_child(vector, i), index);
        if (json_is_null(value))
            continue;
        char *name = duck->struct_type_child_name(type, i);
        if (json_object_set_new_nocheck(object, name, value) != 0) {
            json_decref(object);
            object = nullptr;
        }
        duck->free(name);
    }
    return object;
}

static json_t *read_typed(value_reader *self, duckdb_vector vector, duckdb_logical_type type,
                          idx_t index)
{
    const void *data = self->duck->vector_get_data(vector);
    switch (self->duck->get_type_id(type)) {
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

static json_t *read_value(value_reader *self, duckdb_vector vector, idx_t index)
{
    const duckdb_api *duck = self->duck;
    if (++self->values > ROW_VALUES_LIMIT)
        return nullptr;
    if (!duck->validity_row_is_valid(duck->vector_get_validity(vector), index))
        return json_null();
    duckdb_logical_type type = duck->vector_get_column_type(vector);
    json_t *value = read_typed(self, vector, type, index);
    duck->destroy_logical_type(&type);
    return value;
}

status parquet_read_row(const duckdb_api *duck, duckdb_result *result, duckdb_data_chunk chunk,
                        idx_t index, json_t **out, size_t *size, error *err)
{
    value_reader self = {.duck = duck};
    *out = json_object();
    for (idx_t i = 0; i < duck->column_count(result); i++) {
        json_t *value = read_value(&self, duck->data_chunk_get_vector(chunk, i), index);
        if (json_object_set_new_nocheck(*out, duck->column_name(result, i), value) == 0)
            continue;
        json_decref(*out);
        *out = nullptr;
        if (self.bytes <= ROW_BYTES_LIMIT && self.values <= ROW_VALUES_LIMIT)
            return error_memory(err, "reading Parquet");
        return error_set(err, ERR_INPUT, "the row passes the limit of %d MiB or of %d values",
                         ROW_MIB_LIMIT, ROW_VALUES_LIMIT);
    }
    *size = self.bytes + sizeof(json_t) * self.values;
    return OK;
}
