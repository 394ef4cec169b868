/* The memory, the limits and the outcome of one compilation or one rendering.
 *
 * Failure is sticky. The first one is recorded, and from then on jinja_spend returns false, which
 * ends every loop. So functions return a harmless value, and few callers need to check. */
#ifndef VULKORA_TEXT_JINJA_RUNTIME_H
#define VULKORA_TEXT_JINJA_RUNTIME_H

#include "base/arena.h"
#include "text/jinja/value.h"

#include <time.h>

constexpr size_t JINJA_MAX_SOURCE_BYTES = MIB;
constexpr size_t JINJA_MAX_TEXT_BYTES = 64 * MIB; /* of the output, and of any other string */
constexpr size_t JINJA_MAX_MEMORY_BYTES = 512 * MIB;
constexpr int JINJA_MAX_STEPS = 100000000;
constexpr int JINJA_MAX_DEPTH = 1000; /* tags, expressions, calls and data inside one another */
constexpr int JINJA_MAX_RANGE = 100000;
constexpr int JINJA_BYTES_PER_STEP = 16; /* of searching or comparing text */

typedef enum {
    FLOW_ONWARD,
    FLOW_CONTINUE,
    FLOW_BREAK,
} control_flow;

struct runtime {
    arena *pool; /* the source of further chunks */
    char *chunk; /* the free part of the current one */
    size_t chunk_left, memory_used;
    int64_t steps_left;
    int depth;
    uint32_t line; /* the one being worked on; 0 outside the template */
    status result;
    error *err;

    /* Rendering only. */
    value *globals;                /* by name index */
    value output;                  /* the text so far, or that of the innermost capture */
    const value *outermost_output; /* during a capture; else nullptr */
    value generated;               /* a list: the start and end of each generation block */
    control_flow flow;
    time_t now;
};

/* Records the failure, if it is the first, and returns UNDEFINED. */
[[gnu::format(printf, 2, 3)]]
value jinja_fail(runtime *rt, const char *format, ...);
/* "expected WANTED, not TYPE", or that `got` is undefined. */
value jinja_fail_type(runtime *rt, const char *wanted, value got);

/* Uninitialized memory that lasts as long as the pool, or nullptr after a failure. */
void *jinja_alloc(runtime *rt, size_t size);

/* Counts work, and returns whether it may go on. */
static inline bool jinja_spend(runtime *rt, size_t steps)
{
    rt->steps_left -= (int64_t)steps;
    if (rt->steps_left >= 0)
        return true;
    jinja_fail(rt, "the template takes over %d steps; shorten the conversation", JINJA_MAX_STEPS);
    return false;
}

/* Guards recursion, and counts a step. Where it returns true, call jinja_leave afterwards. */
static inline bool jinja_enter(runtime *rt)
{
    if (rt->depth == JINJA_MAX_DEPTH)
        jinja_fail(rt, "tags, calls or data nest over %d deep", JINJA_MAX_DEPTH);
    if (!jinja_spend(rt, 1))
        return false;
    rt->depth++;
    return true;
}

static inline void jinja_leave(runtime *rt)
{
    rt->depth--;
}

/* Each fails, and returns an empty string or zero, if the value has another type. */
value require_string(runtime *rt, value v);
int64_t require_integer(runtime *rt, value v);
double require_number(runtime *rt, value v);

#endif
