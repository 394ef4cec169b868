#include "support/support.h"

#include "base/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

error test_error;

static arena path_pool;
static const char *scratch_folder;

void check_status(status result, const char *words, const char *file, int line)
{
    if (!words && result != OK)
        print_error("failed: %s\n", test_error.message);
    else if (words && result == OK)
        print_error("succeeded, but should have failed with \"%s\"\n", words);
    else if (words && !strstr(test_error.message, words))
        print_error("\"%s\" lacks \"%s\"\n", test_error.message, words);
    else
        return;
    _fail(file, line);
}

void check_near(double got, double want, double bound, const char *file, int line)
{
    if (!(fabs(got - want) <= bound)) {
        print_error("got %.10g, want %.10g within %g\n", got, want, bound);
        _fail(file, line);
    }
}

static void remove_scratch_folder(void)
{
    path_remove(scratch_folder, &test_error);
}

const char *scratch_path(const char *name)
{
    if (!scratch_folder) {
        const char *parent = getenv("TMPDIR");
        scratch_folder = mkdtemp(arena_format(&path_pool, "%s/vulkora-XXXXXX", parent ?: "/tmp"));
        assert_non_null(scratch_folder);
        atexit(remove_scratch_folder);
    }
    return arena_format(&path_pool, "%s/%s", scratch_folder, name);
}

const char *scratch_file(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    const char *parent = arena_copy_text(&path_pool, path, strrchr(path, '/') - path);
    assert_ok(folder_create(parent, &test_error));
    assert_ok(file_write(path, text, strlen(text), &test_error));
    return path;
}

const char *corpus_path(const char *name)
{
    const char *folder = getenv("VULKORA_CORPUS");
    if (!folder || !*folder) {
        print_message("skipped: VULKORA_CORPUS is unset\n");
        skip();
    }
    return arena_format(&path_pool, "%s/%s", folder, name);
}

bool full_sweeps(void)
{
    const char *setting = getenv("VULKORA_FULL");
    return setting && *setting;
}
