#include "train/report.h"

#include "base/log.h"
#include "base/numbers.h"
#include "text/utf8.h"
#include "train/metrics_read.h"
#include "train/report_chart.h"
#include "train/run_folder.h"

#include <math.h>

constexpr size_t SOURCE_FILE_LIMIT = GIB;

/* The policy forbids scripts and requests, should any text ever get past add_text. */
static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n"
    ":root { color-scheme: light dark; --line: #8884; --panel: #8881; --faint: #666;\n"
    "  --series0: #1f6fc5; --series1: #c2500a }\n"
    "@media (prefers-color-scheme: dark) {\n"
    "  :root { --faint: #aaa; --series0: #6cb0ff; --series1: #ffa05c } }\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto;\n"
    "  padding: 0 1em; overflow-wrap: anywhere }\n"
    "h1 { margin-bottom: 0 } h2 { margin-top: 1.6em; border-bottom: 1px solid var(--line) }\n"
    "header p, dt { color: var(--faint) }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .25em 1.5em .25em 0; text-align: right }\n"
    "th:first-child { text-align: left } tbody th { font-weight: normal }\n"
    ".columns { display: grid; gap: .8em 1.2em }\n"
    "div.columns { grid-template-columns: repeat(auto-fit, minmax(min(380px, 100%), 1fr)) }\n"
    "dl.columns { grid-template-columns: repeat(auto-fit, minmax(260px, 1fr)); margin: 0;\n"
    "  padding: 1em 0; border-bottom: 1px solid var(--line) }\n"
    "dl > :first-child { grid-column: 1 / -1 }\n"
    "dd, pre { font: 13px/1.45 ui-monospace, monospace; white-space: pre-wrap; margin: 0;\n"
    "  padding: .6em; background: var(--panel); min-height: 1.45em }\n"
    "dd { max-height: 20em; overflow: auto }\n"
    "figure { margin: 0 } figcaption { font-weight: bold }\n"
    "figcaption span { font-weight: normal; margin-left: 1em }\n"
    "svg text { fill: var(--faint); font-size: 12px } .grid { stroke: var(--line) }\n"
    "polyline { fill: none; stroke: currentColor; stroke-width: 1.6; stroke-linejoin: round }\n"
    "circle { fill: currentColor }\n"
    ".series0 { color: var(--series0) } .series1 { color: var(--series1) }\n"
    ".series1 polyline { stroke-dasharray: 4 3 }\n"
    "</style>\n";

/* Appends text that came from outside, so that it shows as it is. */
static void add_text(buffer *page, const char *text)
{
    static const char specials[] = "&<>\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
    const char *end = text + strlen(text);
    while (text < end) {
        const char *valid_end = text + utf8_valid_length(text, (size_t)(end - text));
        for (; text < valid_end; text++) {
            const char *special = strchr(specials, *text);
            if (special)
                buffer_append_text(page, entities[special - specials]);
            else
                buffer_append(page, text, 1);
        }
        if (text < end) {
            buffer_append_text(page, "&#xFFFD;");
            text++;
        }
    }
}

static void add_element(buffer *page, const char *tag, const char *text)
{
    buffer_format(page, "<%s>", tag);
    add_text(page, text);
    buffer_format(page, "</%s>\n", tag);
}

static void add_totals(buffer *page, const step_metrics *steps, size_t count)
{
    double tokens = 0, seconds = 0;
    size_t skipped = 0;
    for (size_t i = 0; i < count; i++) {
        tokens += (double)steps[i].tokens;
        seconds += steps[i].seconds;
        skipped += !isfinite(steps[i].grad_norm);
    }
    buffer_format(page, "<p>Steps: %lld. Epochs: %.3g. Tokens: %.0f",
                  (long long)steps[count - 1].step, steps[count - 1].epoch, tokens);
    if (isfinite(seconds) && seconds > 0)
        buffer_format(page, " in %s, at %.0f a second", format_duration(seconds).text,
                      tokens / seconds);
    if (skipped > 0)
        buffer_format(page,
                      ". <strong>Steps skipped for a gradient that was not finite: %zu</strong>",
                      skipped);
    buffer_append_text(page, ".</p>\n");
}

static void add_score_cell(buffer *page, double value, bool is_share)
{
    if (isnan(value))
        buffer_append_text(page, "<td>not measured</td>");
    else if (is_share)
        buffer_format(page, "<td>%.1f%%</td>", 100 * value);
    else
        buffer_format(page, fabs(value) < 1e6 ? "<td>%.4f</td>" : "<td>%.3g</td>", value);
}

static void add_scores(buffer *page, const report_score *scores, size_t count)
{
    buffer_append_text(page, "<h2>On the held-out data</h2>\n<table><thead><tr><th>Measure</th>"
                             "<th>Before</th><th>After</th></tr></thead><tbody>\n");
    for (size_t i = 0; i < count; i++) {
        buffer_append_text(page, "<tr>");
        add_element(page, "th", scores[i].name);
        add_score_cell(page, scores[i].before, scores[i].is_share);
        add_score_cell(page, scores[i].after, scores[i].is_share);
        buffer_append_text(page, "</tr>\n");
    }
    buffer_append_text(page, "</tbody></table>\n");
}

static void add_curves(buffer *page, const step_metrics *steps, size_t count,
                       double first_eval_loss)
{
    enum {
        TRAINING,
        VALIDATION,
        RATE,
        NORM,
        SPEED,
        CURVES
    };
    chart_series curves[CURVES] = {[TRAINING] = {.name = "training"},
                                   [VALIDATION] = {.name = "validation", .marked = true}};
    chart_add_point(&curves[VALIDATION], 0, first_eval_loss);
    for (const step_metrics *at = steps; at < steps + count; at++) {
        const double step = (double)at->step;
        chart_add_point(&curves[TRAINING], step, at->loss);
        chart_add_point(&curves[VALIDATION], step, at->eval_loss);
        chart_add_point(&curves[RATE], step, at->learning_rate);
        chart_add_point(&curves[NORM], step, at->grad_norm);
        chart_add_point(&curves[SPEED], step, (double)at->tokens / at->seconds);
    }
    buffer_append_text(page, "<h2>Curves</h2>\n<div class=\"columns\">\n");
    chart_draw(page, "Loss", &curves[TRAINING], 2);
    chart_draw(page, "Learning rate", &curves[RATE], 1);
    chart_draw(page, "Gradient norm, before clipping", &curves[NORM], 1);
    chart_draw(page, "Tokens a second", &curves[SPEED], 1);
    buffer_append_text(page, "</div>\n");
    for (int i = 0; i < CURVES; i++)
        buffer_free(&curves[i].points);
}

static void add_answers(buffer *page, const report_answer *answers, size_t count)
{
    static const char *const labels[] = {"Prompt", "Expected", "Before", "After"};
    buffer_append_text(page, "<h2>Answers</h2>\n");
    for (const report_answer *answer = answers; answer < answers + count; answer++) {
        const char *texts[] = {answer->question, answer->expected, answer->before, answer->after};
        buffer_append_text(page, "<dl class=\"columns\">\n");
        for (size_t i = 0; i < COUNT_OF(texts); i++) {
            buffer_format(page, "<div><dt>%s</dt>", labels[i]);
            add_element(page, "dd", texts[i]);
            buffer_append_text(page, "</div>");
        }
        buffer_append_text(page, "</dl>\n");
    }
}

typedef struct {
    file_path folder; /* absolute */
    buffer steps;     /* of step_metrics */
    buffer settings;
} run_files;

static status read_if_there(const char *folder, const char *name, buffer *out, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/%s", folder, name));
    return path_is_file(path.text) ? file_read_text(path.text, SOURCE_FILE_LIMIT, out, err) : OK;
}

static status read_run(const char *folder, run_files *out, error *err)
{
    TRY(path_absolute(folder, &out->folder, err));
    TRY(read_if_there(folder, RESOLVED_CONFIG_FILE, &out->settings, err));
    buffer lines = {};
    status st = read_if_there(folder, METRICS_FILE, &lines, err);
    if (st == OK && (st = metrics_parse(buffer_text(&lines), &out->steps, err)) != OK)
        error_prepend(err, "%s/" METRICS_FILE, folder);
    buffer_free(&lines);
    return st;
}

static void compose(buffer *page, const run_files *run, const report_findings *findings)
{
    const step_metrics *steps = (const void *)run->steps.data;
    const size_t step_count = run->steps.size / sizeof *steps;
    const char *name = strrchr(run->folder.text, '/') + 1;

    buffer_append_text(page, HEAD);
    buffer_append_text(page, "<title>Vulkora run: ");
    add_text(page, name);
    buffer_append_text(page, "</title></head>\n<body><header><h1>Vulkora run: ");
    add_text(page, name);
    buffer_append_text(page, "</h1>\n");
    if (step_count > 0)
        add_totals(page, steps, step_count);
    buffer_append_text(page, "</header>\n");
    if (findings->score_count > 0)
        add_scores(page, findings->scores, findings->score_count);
    if (step_count > 0)
        add_curves(page, steps, step_count, findings->first_eval_loss);
    if (findings->answer_count > 0)
        add_answers(page, findings->answers, findings->answer_count);
    if (run->settings.size > 0) {
        add_element(page, "h2", "Settings");
        add_element(page, "pre", buffer_text(&run->settings));
    }
    buffer_append_text(page, "</body></html>\n");
}

status report_write(const char *folder, const report_findings *findings, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/" REPORT_FILE, folder));
    run_files run = {};
    buffer page = {};
    status st = read_run(folder, &run, err);
    if (st == OK) {
        compose(&page, &run, findings);
        st = page.failed ? error_memory(err, "writing the report")
                         : file_write(path.text, page.data, page.size, err);
    }
    buffer_free(&page);
    buffer_free(&run.steps);
    buffer_free(&run.settings);
    return st;
}
