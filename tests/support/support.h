/* What every test program needs: cmocka, assertions on statuses and numbers, and scratch files. */
#ifndef VULKORA_TESTS_SUPPORT_H
#define VULKORA_TESTS_SUPPORT_H

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* A failed assertion leaves by longjmp, which cmocka 1.1 does not tell the analyser. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : unreachable())
#define assert_non_null(pointer) assert_true(pointer)
#endif

/* The error that the two assertions below read: assert_ok(file_map(path, &file, &test_error)). */
extern error test_error;

#define assert_ok(call) check_status(call, nullptr, __FILE__, __LINE__)
/* The call fails, and its message contains `words`. */
#define assert_refused(call, words) check_status(call, words, __FILE__, __LINE__)
void check_status(status result, const char *words, const char *file, int line);

/* Fails on NaN too. */
#define assert_near(got, want, bound) check_near(got, want, bound, __FILE__, __LINE__)
void check_near(double got, double want, double bound, const char *file, int line);

/* A path in a folder that is removed at exit. The text lasts until then. */
const char *scratch_path(const char *name);
/* Writes `text` to scratch_path(name), creating its folders, and returns that path. */
const char *scratch_file(const char *name, const char *text);

/* A path under VULKORA_CORPUS. Skips the running test, saying so, when that is unset. */
const char *corpus_path(const char *name);

/* Whether the long sweeps were asked for, by `./run test --full`. */
bool full_sweeps(void);

#endif
