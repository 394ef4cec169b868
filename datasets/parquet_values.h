/* From DuckDB's columns to JSON. A query casts every column to types that JSON has. */
#ifndef VULKORA_DATASETS_PARQUET_VALUES_H
#define VULKORA_DATASETS_PARQUET_VALUES_H

#include "base/buffer.h"
#include "datasets/duckdb_api.h"

#include <jansson.h>

/* Appends the SELECT list that casts the columns of `result`, keeping their names. */
status parquet_cast_columns(const duckdb_api *duck, duckdb_result *result, buffer *sql, error *err);

/* One row of a chunk of such a query. `*size` is about the memory that it takes. */
status parquet_read_row(const duckdb_api *duck, duckdb_result *result, duckdb_data_chunk chunk,
                        idx_t index, json_t **out, size_t *size, error *err);

#endif
