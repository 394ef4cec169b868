#include "app/check_findings.h"

#include "app/terminal_text.h"
#include "base/log.h"
#include "base/numbers.h"
#include "text/utf8.h"

constexpr int EXAMPLE_BYTES = 4000;
constexpr int BAR_WIDTH = 40;

static void print_histogram(const length_histogram *lengths)
{
    int64_t most = 1;
    for (int i = 0; i < lengths->bins; i++)
        most = MAX(most, lengths->examples[i]);
    puts("\nTraining examples by their length in tokens:");
    for (int i = 0; i < lengths->bins; i++) {
        const int from = lengths->start + i * lengths->width;
        printf("  %6d to %6d %9lld ", from, from + lengths->width - 1,
               (long long)lengths->examples[i]);
        for (int64_t left = DIVIDE_UP(BAR_WIDTH * lengths->examples[i], most); left > 0; left--)
            putchar('#');
        putchar('\n');
    }
}

/* The messages quote the rows, so they are users' text too. */
static void print_line(const char *label, const char *text)
{
    printf("%-14s", label);
    terminal_print_excerpt(text, sizeof(error), 14);
}

static void print_summary_line(bool is_warning, const char *text)
{
    print_line(is_warning ? "Warning:" : "Data:", text);
}

static void append_place(buffer *out, row_place place)
{
    buffer_format(out, "%s: %s %lld", place.path, place.unit, (long long)place.number);
}

static int64_t listed_bad_rows(const read_report *report)
{
    return MIN(report->notes[NOTE_BAD].rows, BAD_ROWS_LISTED);
}

static void print_bad_rows(const read_report *report, buffer *line)
{
    for (int64_t i = 0; i < listed_bad_rows(report); i++) {
        buffer_truncate(line, 0);
        append_place(line, report->bad_rows[i].place);
        buffer_format(line, ": %s", report->bad_rows[i].problem);
        print_line("Bad row:", buffer_text(line));
    }
}

static void print_duplicates(const check_findings *self, buffer *line)
{
    const duplicate_report *found = &self->duplicates;
    const int64_t held_out = dataset_counts(self->task->data, SET_VALIDATION).examples;
    if (held_out == 0)
        return;
    buffer_truncate(line, 0);
    buffer_format(line, "%lld of the %lld validation examples are in the training data too",
                  (long long)found->count, (long long)held_out);
    if (found->count > 0) {
        buffer_append_text(line, ", which flatters their score; ");
        append_place(line, found->validation);
        buffer_append_text(line, " repeats ");
        append_place(line, found->training);
    }
    print_line("Duplicates:", buffer_text(line));
}

static void print_plan(const check_findings *self, buffer *line)
{
    print_line("Device:", self->task->device->description);
    buffer_truncate(line, 0);
    planner_describe(&self->task->plan, line);
    print_line("Memory:", buffer_text(line));
    if (self->seconds > 0)
        printf("Time:         about %s, without evaluations\n",
               format_duration(self->seconds).text);
    else
        print_line("Time:", "unknown until `train` or `bench train` has run on this device");
}

void check_findings_print(const check_findings *self)
{
    dataset *data = self->task->data;
    fputs("The first example, with its trained tokens between « and »:\n\n    ", stdout);
    terminal_print_excerpt(buffer_text(&self->example), EXAMPLE_BYTES, 4);
    print_histogram(&self->lengths);
    putchar('\n');
    dataset_summarize(data, print_summary_line);
    buffer line = {};
    print_bad_rows(dataset_report(data), &line);
    print_duplicates(self, &line);
    printf("Steps:        %lld, at %lld an epoch, with a sequence_len of %d\n",
           (long long)self->steps, (long long)dataset_batches(data, SET_TRAIN)->steps_per_epoch,
           dataset_sequence_len(data));
    if (self->planned)
        print_plan(self, &line);
    buffer_free(&line);
}

static json_t *set_to_json(const dataset *data, set_kind set)
{
    const set_counts counts = dataset_counts(data, set);
    return json_pack("{sI sI sI si}", "examples", (json_int_t)counts.examples, "tokens",
                     (json_int_t)counts.tokens, "trained_tokens", (json_int_t)counts.trained_tokens,
                     "longest", counts.longest);
}

static json_t *histogram_to_json(const length_histogram *lengths)
{
    json_t *list = json_array();
    for (int i = 0; i < lengths->bins; i++) {
        const int from = lengths->start + i * lengths->width;
        json_array_append_new(list,
                              json_pack("{si si sI}", "from", from, "to", from + lengths->width - 1,
                                        "examples", (json_int_t)lengths->examples[i]));
    }
    return list;
}

static json_t *notes_to_json(const read_report *report)
{
    json_t *notes = json_object();
    for (row_note note = 0; note < NOTE_COUNT; note++)
        json_object_set_new(notes, row_note_key(note), json_integer(report->notes[note].rows));
    return notes;
}

static json_t *bad_rows_to_json(const read_report *report)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < listed_bad_rows(report); i++) {
        const bad_row *row = &report->bad_rows[i];
        json_array_append_new(list, json_pack("{so sI so}", "file", utf8_to_json(row->place.path),
                                              "line", (json_int_t)row->place.number, "problem",
                                              utf8_to_json(row->problem)));
    }
    return list;
}

static json_t *plan_to_json(const job *task)
{
    return json_pack("{ss sI sI si si}", "device", task->device->description, "device_bytes",
                     (json_int_t)task->plan.memory.device_bytes, "host_bytes",
                     (json_int_t)task->plan.memory.host_bytes, "pass_rows",
                     task->plan.plan.pass_rows, "recomputed_layers",
                     task->plan.plan.recomputed_layers);
}

json_t *check_findings_to_json(const check_findings *self)
{
    const dataset *data = self->task->data;
    const read_report *report = dataset_report(data);
    return json_pack(
        "{sI so so si so so so so sI sI so so}",
        /* The data. */
        "rows", (json_int_t)report->rows, "train", set_to_json(data, SET_TRAIN), "validation",
        set_to_json(data, SET_VALIDATION), "sequence_len", dataset_sequence_len(data), "example",
        utf8_to_json(buffer_text(&self->example)), "lengths", histogram_to_json(&self->lengths),
        /* What is wrong with it. */
        "notes", notes_to_json(report), "bad_rows", bad_rows_to_json(report), "duplicates",
        (json_int_t)self->duplicates.count,
        /* The run. */
        "steps", (json_int_t)self->steps, "plan",
        self->planned ? plan_to_json(self->task) : json_null(), "estimated_seconds",
        self->seconds > 0 ? json_real(self->seconds) : json_null());
}
