pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

vulkora_library(datasets
    SOURCES batches.c builder.c card.c chat_examples.c chat_format.c chat_probe.c chat_turns.c
            conversation.c
            dataset.c examples.c forest.c ingest.c instruction.c json_row.c model_text.c reader.c
            reader_csv.c reader_json.c reader_text.c report.c row_builders.c row_format.c
            schedule.c sources.c split.c split_files.c text_file.c token_store.c tool_calls.c
    LINKS vulkora_formats vulkora_text PkgConfig::YAML ${CSV_LIBRARY})
target_include_directories(vulkora_datasets SYSTEM PRIVATE ${CSV_INCLUDE_DIR})

# DuckDB is loaded when a Parquet file is first read, so nothing links to it.
find_path(DUCKDB_INCLUDE_DIR duckdb.h)
find_library(DUCKDB_LIBRARY duckdb)
if(DUCKDB_INCLUDE_DIR AND DUCKDB_LIBRARY)
    cmake_path(GET DUCKDB_LIBRARY FILENAME duckdb_name)
    target_sources(vulkora_datasets PRIVATE duckdb_api.c parquet_values.c reader_parquet.c)
    # After the system's headers: a conda prefix may hold other versions of those too.
    target_compile_options(vulkora_datasets PRIVATE -idirafter ${DUCKDB_INCLUDE_DIR})
    target_compile_definitions(vulkora_datasets PRIVATE
        DUCKDB_LIBRARY_PATH="${DUCKDB_LIBRARY}" DUCKDB_LIBRARY_NAME="${duckdb_name}")
    target_link_libraries(vulkora_datasets PRIVATE ${CMAKE_DL_LIBS})
else()
    message(STATUS "DuckDB's C library was not found, so this build reads no Parquet")
    target_sources(vulkora_datasets PRIVATE reader_parquet_absent.c)
endif()
