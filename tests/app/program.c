#include "app/program.h"

#include "base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int WORD_LIMIT = 64;

static arena texts;
static json_t *values;

const char *text_format(const char *format, ...)
{
    char text[8192];
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    assert_in_range(length, 0, sizeof text - 1);
    return arena_copy_text(&texts, text, length);
}

static const char *read_path(const char *path, size_t *size)
{
    mapped_file file;
    assert_ok(file_map(path, &file, &test_error));
    const char *copy = arena_copy_text(&texts, (const char *)file.data, file.size);
    if (size)
        *size = file.size;
    file_unmap(&file);
    return copy;
}

const char *read_file(const char *folder, const char *name, size_t *size)
{
    return read_path(text_format("%s/%s", folder, name), size);
}

/* For the child, which cannot fail a test itself. */
static void redirect(int stream, const char *path, int mode)
{
    const int file = open(path, mode | O_CLOEXEC);
    if (file < 0 || dup2(file, stream) < 0)
        _exit(127);
}

running_program program_start(const char *const *words, program_options options)
{
    static int runs;
    runs++;
    const char *in_path = scratch_file("stdin", options.input ? options.input : "");
    running_program running = {.out_path = scratch_file(text_format("stdout-%d", runs), ""),
                               .err_path = scratch_file(text_format("stderr-%d", runs), "")};
    const char *line[WORD_LIMIT] = {PROGRAM};
    for (int i = 0; words[i] && i + 2 < WORD_LIMIT; i++)
        line[i + 1] = words[i];
    running.id = fork();
    assert_true(running.id >= 0);
    if (running.id > 0)
        return running;
    redirect(STDIN_FILENO, in_path, O_RDONLY);
    redirect(STDOUT_FILENO, running.out_path, O_WRONLY);
    redirect(STDERR_FILENO, running.err_path, O_WRONLY);
    if (options.file_size_limit > 0)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){options.file_size_limit, options.file_size_limit});
    execv(PROGRAM, (char *const *)line);
    _exit(127);
}

program_result program_finish(running_program running)
{
    int how;
    assert_int_equal(waitpid(running.id, &how, 0), running.id);
    const program_result result = {WIFEXITED(how) ? WEXITSTATUS(how) : 128 + WTERMSIG(how),
                                   read_path(running.out_path, nullptr),
                                   read_path(running.err_path, nullptr)};
    if (strstr(result.err, "Sanitizer:") || strstr(result.err, "runtime error:")) {
        fputs(result.err, stderr);
        fail();
    }
    return result;
}

const char *check_exit(program_result result, int status, const char *words, const char *file,
                       int line)
{
    if (result.exit_status != status) {
        fprintf(stderr, "exit status %d, not %d:\n%s%s", result.exit_status, status, result.out,
                result.err);
        _fail(file, line);
    }
    check_contains(result.err, words, file, line);
    return result.out;
}

void check_contains(const char *text, const char *words, const char *file, int line)
{
    if (!strstr(text, words)) {
        fprintf(stderr, "\"%s\" is not in:\n%s\n", words, text);
        _fail(file, line);
    }
}

static const json_t *keep(json_t *value)
{
    assert_non_null(value);
    values = values ? values : json_array();
    json_array_append_new(values, value);
    return value;
}

const json_t *parse_json(const char *text)
{
    return keep(json_loads(text, 0, nullptr));
}

const json_t *read_lines(const char *folder, const char *name)
{
    json_t *lines = json_array();
    for (const char *at = read_file(folder, name, nullptr), *end; *at; at = end + 1) {
        end = strchr(at, '\n');
        assert_non_null(end);
        assert_int_equal(json_array_append_new(lines, json_loadb(at, end - at, 0, nullptr)), 0);
    }
    return keep(lines);
}

double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (!json_is_number(value))
        fail_msg("\"%s\" is not a number", key);
    return json_number_value(value);
}

const char *tiny_config(const char *more)
{
    static int configs;
    return scratch_file(text_format("config-%d.yaml", ++configs),
                        text_format("base_model: " TINY_MODEL "\n"
                                    "datasets: [{path: " SAMPLES "/home_commands_train.jsonl}]\n"
                                    "test_datasets: [{path: " SAMPLES
                                    "/home_commands_valid.jsonl}]\n"
                                    "device: cpu\nthreads: 1\n%s",
                                    more));
}
