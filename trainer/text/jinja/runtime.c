#include "text/jinja/runtime.h"

#include <stdarg.h>
#include <stdio.h>

constexpr int CHUNK_BYTES = 64 * 1024;

value jinja_fail(runtime *rt, const char *format, ...)
{
    rt->steps_left = -1;
    if (rt->result != OK)
        return UNDEFINED;
    rt->result = ERR_INPUT;
    va_list args;
    va_start(args, format);
    vsnprintf(rt->err->message, sizeof rt->err->message, format, args);
    va_end(args);
    if (rt->line > 0)
        error_prepend(rt->err, "line %u", rt->line);
    return UNDEFINED;
}

value jinja_fail_type(runtime *rt, const char *wanted, value got)
{
    if (got.kind == VALUE_UNDEFINED && got.length > 0)
        return jinja_fail(rt, "expected %s, but '%.*s' is undefined", wanted, SHOWN(got));
    return jinja_fail(rt, "expected %s, not %s", wanted, value_type_name(got));
}

void *jinja_alloc(runtime *rt, size_t size)
{
    size = ROUND_UP(size, alignof(value));
    if (rt->result != OK)
        return nullptr;
    if (size > rt->chunk_left) {
        /* A large request gets memory of its own, and leaves the current chunk in use. */
        const size_t fresh = size > CHUNK_BYTES / 8 ? size : CHUNK_BYTES;
        if (fresh > JINJA_MAX_MEMORY_BYTES - rt->memory_used) {
            jinja_fail(rt, "the template needs over %zu MiB of memory; shorten the conversation",
                       JINJA_MAX_MEMORY_BYTES / MIB);
            return nullptr;
        }
        char *memory = arena_alloc(rt->pool, fresh, 1);
        if (!memory) {
            jinja_fail(rt, "out of memory");
            rt->result = ERR_MEMORY;
            return nullptr;
        }
        rt->memory_used += fresh;
        if (fresh == size)
            return memory;
        rt->chunk = memory;
        rt->chunk_left = fresh;
    }
    rt->chunk += size;
    rt->chunk_left -= size;
    return rt->chunk - size;
}

value require_string(runtime *rt, value v)
{
    if (v.kind == VALUE_STRING)
        return v;
    jinja_fail_type(rt, "a string", v);
    return LITERAL("");
}

int64_t require_integer(runtime *rt, value v)
{
    if (is_integer(v))
        return v.integer;
    jinja_fail_type(rt, "an integer", v);
    return 0;
}

double require_number(runtime *rt, value v)
{
    if (is_number(v))
        return number_as_real(v);
    jinja_fail_type(rt, "a number", v);
    return 0;
}
