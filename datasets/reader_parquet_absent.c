/* Takes the place of reader_parquet.c in a build without DuckDB. */
#include "datasets/reader.h"

status parquet_reader_open([[maybe_unused]] const char *path,
                           [[maybe_unused]] const dataset_settings *entry, row_reader **out,
                           error *err)
{
    *out = nullptr;
    return error_set(err, ERR_UNSUPPORTED,
                     "this build reads no Parquet; install DuckDB's C library (libduckdb-devel) "
                     "and build again, or convert the file to JSON Lines");
}
