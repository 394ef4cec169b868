/* What happened to the rows, in enough detail to judge the data before a run. */
#ifndef VULKORA_DATASETS_REPORT_H
#define VULKORA_DATASETS_REPORT_H

#include "datasets/dataset.h"

/* What can happen to a row, other than becoming one whole example. */
typedef enum {
    NOTE_BAD,
    NOTE_TOO_LONG,
    NOTE_NO_TARGETS,
    NOTE_TURNS_DROPPED,
    NOTE_TRUNCATED,
    NOTE_TERMINATOR_CUT,
    NOTE_BEYOND_CONTEXT,
    NOTE_REASONING_DROPPED,
    NOTE_TOOLS_DROPPED,
    NOTE_SYSTEM_DROPPED,
    NOTE_EMPTY_ANSWER,
    NOTE_SPLIT,
    NOTE_SEPARATE_TURNS,
    NOTE_COUNT,
} row_note;

/* A row's place, to print as "PATH: UNIT NUMBER". The texts last as long as the dataset. */
typedef struct {
    const char *path;
    const char *unit; /* "line", or "row" in Parquet */
    int64_t number;
} row_place;

typedef struct {
    int64_t rows;
    row_place first;
} note_tally;

typedef struct {
    row_place place;
    const char *problem;
} bad_row;

constexpr int BAD_ROWS_LISTED = 100;

typedef struct {
    int64_t files, rows;
    const char *readings; /* a line for each entry on how its first row was read; may be nullptr */
    note_tally notes[NOTE_COUNT];
    bad_row bad_rows[BAD_ROWS_LISTED]; /* the first of notes[NOTE_BAD].rows */
} read_report;

const read_report *dataset_report(const dataset *self);

/* Hands over the lines that dataset_log_summary logs. */
void dataset_summarize(const dataset *self, void (*take)(bool is_warning, const char *line));

/* Whether the path leads to one of the data files. */
bool dataset_reads_file(const dataset *self, const char *path);

/* The note's name as a JSON key, such as "too_long". */
const char *row_note_key(row_note note);

/* An example's length in tokens, without reading it. */
int dataset_example_length(const dataset *self, set_kind set, int64_t index);

/* The validation examples whose tokens are also a training example. */
typedef struct {
    int64_t count;
    row_place validation, training; /* of the first that was found */
} duplicate_report;

status dataset_find_duplicates(const dataset *self, duplicate_report *out, error *err);

/* Appends the example's text, control tokens included, or its ids where no tokenizer was needed.
 * Each run of trained tokens stands between « and ». A run, trained or not, of more than
 * `run_limit` tokens loses its middle. */
void dataset_mark_trained(const dataset *self, const token_example *example, int run_limit,
                          buffer *out);

#endif
