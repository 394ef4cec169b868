#include "datasets/duckdb_api.h"

#include "base/numbers.h"

#include <dlfcn.h>

static const struct {
    const char *name;
    size_t offset;
} symbols[] = {
#define DESCRIBE(name) {"duckdb_" #name, offsetof(duckdb_api, name)},
    DUCKDB_FUNCTIONS(DESCRIBE)
#undef DESCRIBE
};

status duckdb_api_load(duckdb_api *out, error *err)
{
    void *library = dlopen(DUCKDB_LIBRARY_PATH, RTLD_NOW | RTLD_LOCAL); /* where it was built */
    if (!library)
        library = dlopen(DUCKDB_LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(err, ERR_UNSUPPORTED,
                         "Parquet needs DuckDB's C library (%s); install it, or convert the file "
                         "to JSON Lines",
                         dlerror());
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return error_set(err, ERR_UNSUPPORTED,
                             "this DuckDB library lacks %s; use 0.10 or later", symbols[i].name);
        memcpy((char *)out + symbols[i].offset, (const void *)&function, sizeof function);
    }
    return OK;
}
