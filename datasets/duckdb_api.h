/* DuckDB's C library, loaded on first use so that the program starts where it is absent. */
#ifndef VULKORA_DATASETS_DUCKDB_API_H
#define VULKORA_DATASETS_DUCKDB_API_H

#include "base/error.h"

#include <duckdb.h>

/* clang-format off */
#define DUCKDB_FUNCTIONS(X) \
    X(create_config) X(set_config) X(destroy_config) X(open_ext) X(close) X(connect) X(disconnect) \
    X(prepare) X(prepare_error) X(destroy_prepare) X(execute_prepared_streaming) \
    X(result_error) X(destroy_result) X(column_count) X(column_name) X(column_logical_type) \
    X(stream_fetch_chunk) X(destroy_data_chunk) X(data_chunk_get_size) X(data_chunk_get_vector) \
    X(vector_get_column_type) X(vector_get_data) X(vector_get_validity) X(validity_row_is_valid) \
    X(list_vector_get_child) X(struct_vector_get_child) X(string_is_inlined) \
    X(get_type_id) X(list_type_child_type) X(struct_type_child_count) X(struct_type_child_name) \
    X(struct_type_child_type) X(destroy_logical_type) X(free)
/* clang-format on */

/* duck->open_ext is duckdb_open_ext, and so on. */
typedef struct {
#define DECLARE(name) typeof(duckdb_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    DUCKDB_FUNCTIONS(DECLARE)
#undef DECLARE
} duckdb_api;

/* The library stays loaded until the program exits. */
status duckdb_api_load(duckdb_api *out, error *err);

#endif
