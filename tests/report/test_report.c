/* What is derived from metrics.jsonl: report.html and TensorBoard's event file. The real
 * TensorBoard reads the latter in tests/interop/test_tensorboard.py. */
#include "support/support.h"

#include "base/numbers.h"
#include "train/metrics_read.h"
#include "train/report.h"
#include "train/tensorboard.h"

#include <math.h>

#define STEP(number, rest)                                                              \
    "{\"step\": " number ", \"epoch\": 0.5, \"learning_rate\": 1e-4, \"tokens\": 100, " \
    "\"seconds\": 0.5, " rest "}\n"

static const char THREE_STEPS[] =
    STEP("1", "\"loss\": 4, \"grad_norm\": 1") STEP("2", "\"loss\": null, \"grad_norm\": null")
        STEP("3", "\"loss\": 1, \"grad_norm\": 1, \"eval_loss\": 2");

static const report_findings NOTHING_FOUND = {.first_eval_loss = NAN};

static buffer page;

static void write_page(const char *run, const report_findings *findings)
{
    file_path path;
    assert_ok(report_write(scratch_path(run), findings, &test_error));
    assert_ok(path_format(&path, &test_error, "%s/report.html", scratch_path(run)));
    buffer_truncate(&page, 0);
    assert_ok(file_read_text(path.text, GIB, &page, &test_error));
}

static int times_on_page(const char *text)
{
    int count = 0;
    for (const char *at = buffer_text(&page); (at = strstr(at, text)); at++)
        count++;
    return count;
}

static void curves_are_drawn_to_scale(void **)
{
    scratch_file("curves/metrics.jsonl", THREE_STEPS);
    write_page("curves", &(report_findings){.first_eval_loss = 3});
    /* The plot spans steps 0 to 3 over x = 58 to 456, and losses 0 to 4 over y = 212 to 10. */
    assert_int_equal(times_on_page("points=\"190.7,10.0 456.0,161.5 \""), 1);
    assert_int_equal(times_on_page("points=\"58.0,60.5 456.0,111.0 \""), 1);
    assert_int_equal(times_on_page("<svg"), 4);
    assert_int_equal(times_on_page("Tokens: 300 in "), 1);
    assert_int_equal(times_on_page("at 200 a second"), 1);
    assert_int_equal(times_on_page("not finite: 1<"), 1);
    assert_int_equal(times_on_page("nan"), 0);
}

static void markup_in_the_data_stays_text(void **)
{
    const char *markup = "</dd></pre><script>alert(\"&amp;\")</script>";
    scratch_file("<script>/resolved_config.yaml", markup);
    write_page("<script>",
               &(report_findings){.scores = &(report_score){markup, 1, 2, false},
                                  .score_count = 1,
                                  .answers = &(report_answer){markup, markup, markup, markup},
                                  .answer_count = 1});
    assert_int_equal(times_on_page("<script"), 0);
    assert_int_equal(times_on_page("&lt;/dd&gt;&lt;/pre&gt;&lt;script&gt;alert(&quot;&amp;amp;"
                                   "&quot;)&lt;/script&gt;"),
                     6);
    assert_int_equal(times_on_page("Vulkora run: &lt;script&gt;<"), 2);
}

static void scores_and_broken_text_are_shown(void **)
{
    const report_score scores[] = {{"Loss", 2.5, 0.125, false}, {"Exact", NAN, 0.75, true}};
    const report_answer answer = {"caf\xc3\xa9", "", "cut \xe2\x82", "\xff<"};
    scratch_file("foreign/adapter_config.json", "{}");
    write_page("foreign", &(report_findings){NAN, scores, COUNT_OF(scores), &answer, 1});
    assert_int_equal(times_on_page("<td>2.5000</td><td>0.1250</td>"), 1);
    assert_int_equal(times_on_page("<td>not measured</td><td>75.0%</td>"), 1);
    assert_int_equal(times_on_page("<dd>caf\xc3\xa9</dd>"), 1);
    assert_int_equal(times_on_page("<dd>cut &#xFFFD;&#xFFFD;</dd>"), 1);
    assert_int_equal(times_on_page("<dd>&#xFFFD;&lt;</dd>"), 1);
    assert_int_equal(times_on_page("<svg") + times_on_page("Settings"), 0);
}

static void a_long_run_gives_a_small_page(void **)
{
    buffer lines = {};
    for (int step = 1; step <= 20000; step++)
        buffer_format(&lines, STEP("%d", "\"loss\": %d, \"grad_norm\": 0, \"eval_loss\": 1"), step,
                      step % 2 * 2);
    scratch_file("long/metrics.jsonl", lines.data);
    buffer_free(&lines);
    write_page("long", &NOTHING_FOUND);
    assert_in_range(page.size, 10000, 50000);
    assert_int_equal(times_on_page("nan") + times_on_page("<circle"), 0);
}

static void a_cut_line_is_left_out_and_a_damaged_one_named(void **)
{
    scratch_file("cut/metrics.jsonl", STEP("1", "\"loss\": 4") "{\"step\": 2, \"lo");
    write_page("cut", &NOTHING_FOUND);
    assert_int_equal(times_on_page("Steps: 1."), 1);
    scratch_file("cut/metrics.jsonl", STEP("1", "\"loss\": 4") "{\"step\": 2, \"lo\n");
    assert_refused(report_write(scratch_path("cut"), &NOTHING_FOUND, &test_error),
                   "cut/metrics.jsonl: line 2");
}

static void events_are_framed_and_replace_earlier_ones(void **)
{
    const char *earlier = scratch_file("events/tensorboard/events.out.tfevents.1.vulkora", "");
    const char *foreign = scratch_file("events/tensorboard/events.out.tfevents.1.other", "");
    tensorboard_log log;
    assert_ok(tensorboard_open(scratch_path("events"), &log, &test_error));
    assert_ok(tensorboard_add(&log, THREE_STEPS, &test_error));
    assert_false(path_is_file(earlier));
    assert_true(path_is_file(foreign));

    mapped_file file; /* while the log is open, as TensorBoard reads it */
    assert_ok(file_map(log.path.text, &file, &test_error));
    assert_memory_equal(file.data, "\x1a\0\0\0\0\0\0\0\x12\x9b\xd8\x2d",
                        12); /* TensorBoard's checksum of 26 */
    assert_memory_equal(file.data + 23,
                        "\x1a\x0d"
                        "brain.Event:2",
                        15);
    size_t at = 0, records = 0;
    for (; at < file.size; at += 16 + file.data[at])
        records++;
    assert_int_equal(at, file.size);
    assert_int_equal(records, 4);
    file_unmap(&file);
    tensorboard_close(&log);
    assert_ok(tensorboard_add(&log, THREE_STEPS, &test_error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(curves_are_drawn_to_scale),
        cmocka_unit_test(markup_in_the_data_stays_text),
        cmocka_unit_test(scores_and_broken_text_are_shown),
        cmocka_unit_test(a_long_run_gives_a_small_page),
        cmocka_unit_test(a_cut_line_is_left_out_and_a_damaged_one_named),
        cmocka_unit_test(events_are_framed_and_replace_earlier_ones),
    };
    const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    buffer_free(&page);
    return failures;
}
