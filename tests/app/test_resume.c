/* However a run is broken off, resuming ends with the bytes of an unbroken one. */
#include "app/program.h"
#include "base/file.h"
#include "base/random.h"
#include "base/system.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

static const char *config, *unbroken;
static double unbroken_seconds;

#define RESUME(folder) "train", config, "--output-dir", folder, "--auto-resume-from-checkpoints"

/* More than one epoch, with dropout, warm-up and a best adapter to keep. */
static int train_unbroken(void **)
{
    config = tiny_config("lora_r: 1\nlora_dropout: 0.1\nlearning_rate: 0.01\nmicro_batch_size: 2\n"
                         "max_steps: 70\nwarmup_steps: 5\nsave_steps: 4\nsave_total_limit: 2\n"
                         "eval_steps: 12\nload_best_model_at_end: true\nuse_tensorboard: true\n");
    unbroken = scratch_path("unbroken");
    const double start = clock_seconds();
    assert_succeeds(vulkora(RESUME(unbroken)));
    unbroken_seconds = clock_seconds() - start;
    return 0;
}

static void assert_same_run(const char *folder)
{
    static const char *const files[] = {"adapter_model.safetensors", "adapter_config.json",
                                        "checkpoint-68/adapter_model.safetensors"};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        size_t size, wanted_size;
        const char *got = read_file(folder, files[i], &size);
        const char *want = read_file(unbroken, files[i], &wanted_size);
        assert_int_equal(size, wanted_size);
        assert_memory_equal(got, want, size);
    }
    const json_t *got = read_lines(folder, "metrics.jsonl");
    const json_t *want = read_lines(unbroken, "metrics.jsonl");
    assert_int_equal(json_array_size(got), 70);
    for (size_t i = 0; i < 70; i++) {
        json_object_del(json_array_get(got, i), "seconds");
        json_object_del(json_array_get(want, i), "seconds");
    }
    assert_true(json_equal(got, want));
}

/* Starts the run, and freezes it once it has begun to train. */
static running_program start_and_hold(const char *folder)
{
    const running_program run = program_start(WORDS(RESUME(folder)), (program_options){});
    for (int waited = 0; !folder_has_file(folder, "checkpoint-4/state.json"); waited++) {
        assert_in_range(waited, 0, 600000);
        usleep(100);
    }
    kill(run.id, SIGSTOP);
    return run;
}

static program_result release_with(running_program run, int signal_number)
{
    kill(run.id, signal_number);
    kill(run.id, SIGCONT);
    return program_finish(run);
}

static void kills_at_any_moment_change_nothing(void **)
{
    random_stream random = {.seed = 1};
    for (int round = 0; round < (full_sweeps() ? 30 : 2); round++) {
        const char *folder = scratch_path(text_format("killed-%d", round));
        program_result result;
        int attempts = 0;
        do {
            const running_program run = program_start(WORDS(RESUME(folder)), (program_options){});
            usleep(
                (useconds_t)(1e6 * unbroken_seconds * random_uniform(&random) * ++attempts / 20));
            result = release_with(run, SIGKILL);
        } while (result.exit_status == 128 + SIGKILL);
        assert_succeeds(result);
        assert_true(attempts > 1);
        assert_same_run(folder);
        assert_true(folder_has_file(folder, "report.html"));
    }
}

static void ctrl_c_saves_and_exits(void **)
{
    const char *folder = scratch_path("interrupted");
    const running_program run = start_and_hold(folder);
    kill(run.id, SIGTERM); /* a signal that is doubled at once is still one request */
    assert_exits(release_with(run, SIGINT), 1, "--auto-resume-from-checkpoints");
    const size_t steps = json_array_size(read_lines(folder, "metrics.jsonl"));
    assert_false(folder_has_file(folder, "adapter_config.json"));
    assert_exits(vulkora("train", config, "--output-dir", folder), 1, "unfinished run");
    assert_exits(vulkora("generate", folder, "--prompt", "Hi"), 1, "unfinished run");
    assert_exits(vulkora(RESUME(folder)), 0, text_format("checkpoint-%zu\n", steps));
    assert_same_run(folder);
}

/* The limits stop the first checkpoint, and then a file in the middle of the run. */
static void a_full_disk_loses_nothing(void **)
{
    const char *folder = scratch_path("full");
    static const size_t limits[] = {3000, 7000};
    for (size_t i = 0; i < 2; i++) {
        const program_options options = {.file_size_limit = limits[i]};
        assert_exits(program_finish(program_start(WORDS(RESUME(folder)), options)), 1,
                     "cannot write");
        assert_false(folder_has_file(folder, "adapter_model.safetensors"));
    }
    assert_exits(vulkora(RESUME(folder)), 0, "Resuming from");
    assert_same_run(folder);
}

static void a_damaged_checkpoint_is_passed_over(void **)
{
    const char *folder = scratch_path("damaged");
    assert_succeeds(vulkora(RESUME(folder)));
    assert_ok(path_remove(text_format("%s/adapter_config.json", folder), &test_error));
    assert_int_equal(
        truncate(text_format("%s/checkpoint-68/second_moment/adapter_model.safetensors", folder),
                 99),
        0);
    const program_result resumed = vulkora(RESUME(folder));
    assert_exits(resumed, 0, "checkpoint-68 is damaged");
    assert_contains(resumed.err, "checkpoint-64\n");
    assert_same_run(folder);
}

static void timed_checkpoints_leave_the_scheduled_ones(void **)
{
    const char *folder = scratch_path("timed");
    assert_succeeds(vulkora(RESUME(folder), "--save-minutes", "1e-12"));
    for (int step = 1; step <= 70; step++)
        assert_int_equal(folder_has_file(folder, text_format("checkpoint-%d/state.json", step)),
                         step == 64 || step == 68 || step == 69);
    assert_same_run(folder);
}

static void two_runs_cannot_share_a_folder(void **)
{
    const char *folder = scratch_path("shared");
    const running_program first = start_and_hold(folder);
    const program_result second = vulkora(RESUME(folder), "--overwrite-output-dir");
    assert_succeeds(release_with(first, SIGCONT));
    assert_exits(second, 1, "another run is using");
    assert_same_run(folder);
}

static void changed_settings_and_data_are_refused_by_name(void **)
{
    const char *rows = read_file(SAMPLES, "home_commands_valid.jsonl", nullptr);
    const char *folder = scratch_path("changed"), *original = config;
    config =
        scratch_file("own.yaml", text_format("base_model: " TINY_MODEL "\nmax_steps: 9\n"
                                             "threads: 2\nsave_steps: 4\ndatasets: [{path: %s}]\n",
                                             scratch_file("own.jsonl", rows)));
    assert_succeeds(vulkora(RESUME(folder)));
    assert_ok(path_remove(text_format("%s/adapter_config.json", folder), &test_error));
    assert_exits(vulkora(RESUME(folder), "--learning-rate", "0.5"), 1, "learning_rate");
    scratch_file("own.jsonl", strchr(rows, '\n') + 1);
    assert_exits(vulkora(RESUME(folder)), 1, "datasets has changed");
    scratch_file("own.jsonl", rows);
    assert_exits(vulkora(RESUME(folder), "--threads", "1"), 0, "checkpoint-8\n");
    config = original;
}

static void a_newer_format_is_refused_and_kept(void **)
{
    scratch_file("newer/run.json", "{\"format_version\": 2}");
    scratch_file("newer/checkpoint-4/run.json", "{\"format_version\": 2}");
    assert_exits(vulkora(RESUME(scratch_path("newer"))), 1, "newer Vulkora");
    assert_true(folder_has_file(scratch_path("newer"), "checkpoint-4/run.json"));
}

static void a_finished_run_is_never_overwritten_unasked(void **)
{
    const char *metrics = read_file(unbroken, "metrics.jsonl", nullptr);
    assert_exits(vulkora("train", config, "--output-dir", unbroken), 1, "--overwrite-output-dir");
    assert_contains(assert_succeeds(vulkora(RESUME(unbroken))), "already finished");
    assert_exits(vulkora(RESUME(unbroken), "--max-steps", "80"), 1, "max_steps");
    /* Even when asked, it stays until its replacement is ready to start. */
    assert_exits(vulkora("train", config, "--output-dir", unbroken, "--overwrite-output-dir",
                         "--device-memory", "1KiB"),
                 1, "needs at least");
    assert_string_equal(read_file(unbroken, "metrics.jsonl", nullptr), metrics);
    assert_true(folder_has_file(unbroken, "adapter_config.json"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kills_at_any_moment_change_nothing),
        cmocka_unit_test(ctrl_c_saves_and_exits),
        cmocka_unit_test(a_full_disk_loses_nothing),
        cmocka_unit_test(a_damaged_checkpoint_is_passed_over),
        cmocka_unit_test(timed_checkpoints_leave_the_scheduled_ones),
        cmocka_unit_test(two_runs_cannot_share_a_folder),
        cmocka_unit_test(changed_settings_and_data_are_refused_by_name),
        cmocka_unit_test(a_newer_format_is_refused_and_kept),
        cmocka_unit_test(a_finished_run_is_never_overwritten_unasked),
    };
    return cmocka_run_group_tests(tests, train_unbroken, nullptr);
}
