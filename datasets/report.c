#include "datasets/report.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/random.h"
#include "datasets/state.h"

#include <stdlib.h>
#include <sys/stat.h>

static const struct {
    const char *key;
    bool warns;
    const char *text; /* after "N rows"; a %d takes the length limit */
} notes[NOTE_COUNT] = {
    [NOTE_BAD] = {"bad", true, "could not be read"},
    [NOTE_TOO_LONG] = {"too_long", true,
                       "dropped as longer than %d tokens; raise sequence_len, or set "
                       "excess_length_strategy: truncate"},
    [NOTE_NO_TARGETS] = {"no_targets", true,
                         "dropped with nothing to train on: no answer, or only masked tokens"},
    [NOTE_TURNS_DROPPED] = {"turns_dropped", true,
                            "kept without the turns that end after token %d"},
    [NOTE_TRUNCATED] = {"truncated", true, "cut to %d tokens"},
    [NOTE_TERMINATOR_CUT] = {"terminator_cut", true,
                             "cut before the token that teaches the model to stop"},
    [NOTE_BEYOND_CONTEXT] = {"beyond_context", true,
                             "longer than the model's context; lower sequence_len"},
    [NOTE_REASONING_DROPPED] = {"reasoning_dropped", true,
                                "with reasoning that the chat template leaves out; to train on it, "
                                "give one that keeps it in chat_template_jinja"},
    [NOTE_TOOLS_DROPPED] = {"tools_dropped", true,
                            "with tool definitions that the chat template leaves out"},
    [NOTE_SYSTEM_DROPPED] = {"system_dropped", true,
                             "with a system message that the chat template leaves out"},
    [NOTE_EMPTY_ANSWER] = {"empty_answer", true,
                           "with an empty answer, which teaches the model to say nothing"},
    [NOTE_SPLIT] = {"split", false, "of long text split into several examples"},
    [NOTE_SEPARATE_TURNS] = {"separate_turns", false,
                             "made into several examples, since the chat template writes earlier "
                             "turns differently"},
};

const read_report *dataset_report(const dataset *self)
{
    return &self->report;
}

const char *row_note_key(row_note note)
{
    return notes[note].key;
}

const source_file *dataset_file(const dataset *self, size_t index)
{
    return (const source_file *)self->files.data + index;
}

row_place dataset_place(const dataset *self, row_origin origin)
{
    const source_file *file = dataset_file(self, (size_t)origin.file);
    return (row_place){file->path, file->kind ? file->kind->place : "row", origin.line};
}

void dataset_tally(dataset *self, unsigned noted, row_origin origin)
{
    for (int note = 0; noted >> note != 0; note++)
        if (noted >> note & 1u && self->report.notes[note].rows++ == 0)
            self->report.notes[note].first = dataset_place(self, origin);
}

static void describe_note(const dataset *self, row_note note, buffer *out)
{
    const note_tally *tally = &self->report.notes[note];
    buffer_format(out, "%lld row%s (%s%s: %s %lld) ", (long long)tally->rows,
                  tally->rows == 1 ? "" : "s", tally->rows == 1 ? "" : "first at ",
                  tally->first.path, tally->first.unit, (long long)tally->first.number);
    buffer_format(out, notes[note].text, self->length_limit);
}

status dataset_explain_empty(const dataset *self, error *err)
{
    buffer reasons = {};
    for (int note = NOTE_BAD; note <= NOTE_NO_TARGETS; note++) {
        if (self->report.notes[note].rows == 0)
            continue;
        buffer_append_text(&reasons, reasons.size > 0 ? ". " : "");
        describe_note(self, (row_note)note, &reasons);
        if (note == NOTE_BAD)
            buffer_format(&reasons, ": %s", self->report.bad_rows[0].problem);
    }
    error_write(err, "no example is left: %s", buffer_text(&reasons));
    buffer_free(&reasons);
    return ERR_INPUT;
}

void dataset_summarize(const dataset *self, void (*take)(bool is_warning, const char *line))
{
    static const char *const names[SET_COUNT] = {"training", "validation"};
    buffer line = {};
    for (const char *at = self->report.readings; at && *at; at = strchr(at, '\n') + 1) {
        buffer_truncate(&line, 0);
        buffer_append(&line, at, strcspn(at, "\n"));
        take(false, buffer_text(&line));
    }
    for (int set = 0; set < SET_COUNT && self->sets[set].counts.examples > 0; set++) {
        const set_counts *counts = &self->sets[set].counts;
        buffer_truncate(&line, 0);
        buffer_format(&line,
                      "%lld %s examples of up to %d tokens; %lld of their %lld tokens are trained",
                      (long long)counts->examples, names[set], counts->longest,
                      (long long)counts->trained_tokens, (long long)counts->tokens);
        take(false, buffer_text(&line));
    }
    for (row_note note = 0; note < NOTE_COUNT; note++) {
        if (self->report.notes[note].rows == 0)
            continue;
        buffer_truncate(&line, 0);
        describe_note(self, note, &line);
        take(notes[note].warns, buffer_text(&line));
    }
    buffer_free(&line);
}

static void log_line(bool is_warning, const char *line)
{
    if (is_warning)
        log_warning("%s", line);
    else
        log_note("Data: %s", line);
}

void dataset_log_summary(const dataset *self)
{
    dataset_summarize(self, log_line);
}

bool dataset_reads_file(const dataset *self, const char *path)
{
    struct stat wanted, file;
    for (size_t i = 0; i < self->files.size / sizeof(source_file); i++)
        if (stat(path, &wanted) == 0 && stat(dataset_file(self, i)->path, &file) == 0 &&
            file.st_dev == wanted.st_dev && file.st_ino == wanted.st_ino)
            return true;
    return false;
}

typedef struct {
    uint64_t hash;
    row_origin origin;
    bool found;
} hashed_example;

static int compare_hashes(const void *a, const void *b)
{
    const uint64_t left = ((const hashed_example *)a)->hash;
    const uint64_t right = ((const hashed_example *)b)->hash;
    return (left > right) - (left < right);
}

static status hash_example(const dataset *self, example_entry entry, buffer *memory,
                           hashed_example *out, error *err)
{
    example_record record;
    TRY(token_store_read_record(&self->store, entry, memory, &record, err));
    const size_t size = (size_t)record.tokens.length * sizeof(int32_t);
    *out = (hashed_example){hash_bytes(0, record.tokens.input_ids, size), .origin = record.origin};
    return OK;
}

static void mark_duplicates(const dataset *self, const hashed_example *trained,
                            hashed_example *held, size_t count, duplicate_report *out)
{
    hashed_example *match = bsearch(trained, held, count, sizeof *held, compare_hashes);
    if (!match || match->found)
        return;
    while (match > held && match[-1].hash == trained->hash)
        match--;
    if (out->count == 0)
        *out = (duplicate_report){0, dataset_place(self, match->origin),
                                  dataset_place(self, trained->origin)};
    for (; match < held + count && match->hash == trained->hash; match++) {
        match->found = true;
        out->count++;
    }
}

status dataset_find_duplicates(const dataset *self, duplicate_report *out, error *err)
{
    *out = (duplicate_report){};
    const example_list *train = &self->sets[SET_TRAIN].examples;
    const example_list *validation = &self->sets[SET_VALIDATION].examples;
    if (validation->count == 0)
        return OK;
    hashed_example *held = calloc(validation->count, sizeof *held);
    if (!held)
        return error_memory(err, "looking for duplicates");
    buffer memory = {};
    status st = OK;
    for (size_t i = 0; st == OK && i < validation->count; i++)
        st = hash_example(self, validation->items[i], &memory, &held[i], err);
    qsort(held, validation->count, sizeof *held, compare_hashes);
    for (size_t i = 0; st == OK && i < train->count; i++) {
        hashed_example trained;
        st = hash_example(self, train->items[i], &memory, &trained, err);
        if (st == OK)
            mark_duplicates(self, &trained, held, validation->count, out);
    }
    buffer_free(&memory);
    free(held);
    return st;
}
