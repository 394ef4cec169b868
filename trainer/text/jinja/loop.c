/* For loops and their `loop` variable. */
#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"

struct loop_state {
    const node *definition;
    scope *outer, *test_scope;
    value untested; /* a list. The test runs as late as it can, as the body may affect it. */
    value accepted; /* a list */
    size_t index;
    int depth;
    value last_changed;
};

/* Tests items until `count` are accepted, and returns whether there are that many. */
static bool accept_items(runtime *rt, loop_state *loop, size_t count)
{
    while (loop->accepted.length < count && loop->untested.length > 0 && jinja_spend(rt, 1)) {
        const value item = list_take_first(&loop->untested);
        scope_assign(rt, loop->test_scope, loop->definition->left, item);
        if (value_is_true(jinja_evaluate(rt, loop->test_scope, loop->definition->test)))
            list_append(rt, &loop->accepted, item);
    }
    return loop->accepted.length >= count;
}

void loop_run(runtime *rt, scope *outer, const node *definition, value source, int depth)
{
    const value items = value_items(rt, source);
    scope *inner = scope_create(rt, outer);
    loop_state *loop = jinja_alloc(rt, sizeof *loop);
    if (!loop)
        return;
    *loop = (loop_state){
        .definition = definition,
        .outer = outer,
        .test_scope = definition->test ? scope_create(rt, outer) : nullptr,
        .untested = definition->test ? items : EMPTY(VALUE_LIST),
        .accepted = definition->test ? EMPTY(VALUE_LIST) : items,
        .depth = depth,
    };
    bool body_finished = false, stopped = false;
    for (size_t i = 0; !stopped && accept_items(rt, loop, i + 1) && jinja_spend(rt, 1); i++) {
        loop->index = i;
        scope_clear(rt, inner);
        scope_set(rt, inner, NAME_LOOP, (value){.kind = VALUE_LOOP, .loop = loop});
        scope_assign(rt, inner, definition->left, loop->accepted.items[i]);
        jinja_execute(rt, inner, definition->body);
        body_finished = body_finished || rt->flow == FLOW_ONWARD;
        stopped = rt->flow == FLOW_BREAK;
        rt->flow = FLOW_ONWARD;
    }
    /* Jinja also runs the else block when every pass jumped out of the body. */
    if (!body_finished && definition->otherwise)
        jinja_execute(rt, scope_create(rt, outer), definition->otherwise);
}

value loop_call(runtime *rt, const loop_state *loop, const arguments *given)
{
    if (!loop->definition->code || given->positional.length != 1)
        return jinja_fail(rt, "loop() needs a recursive loop, and one argument");
    value saved;
    capture_begin(rt, &saved);
    loop_run(rt, loop->outer, loop->definition, given->positional.items[0], loop->depth + 1);
    return capture_end(rt, &saved);
}

value loop_attribute(runtime *rt, loop_state *loop, value name)
{
    const int64_t index = (int64_t)loop->index;
    if (string_is(name, "index0") || string_is(name, "index"))
        return int_value(index + string_is(name, "index"));
    if (string_is(name, "first"))
        return bool_value(index == 0);
    if (string_is(name, "last"))
        return bool_value(!accept_items(rt, loop, loop->index + 2));
    if (string_is(name, "previtem"))
        return index > 0 ? loop->accepted.items[index - 1] : ABSENT;
    if (string_is(name, "nextitem"))
        return accept_items(rt, loop, loop->index + 2) ? loop->accepted.items[index + 1] : ABSENT;
    if (string_is(name, "depth0") || string_is(name, "depth"))
        return int_value(loop->depth + string_is(name, "depth"));
    const bool is_length = string_is(name, "length");
    if (!is_length && !string_is(name, "revindex") && !string_is(name, "revindex0"))
        return ABSENT;
    accept_items(rt, loop, SIZE_MAX);
    return int_value(loop->accepted.length - (is_length ? 0 : index) -
                     string_is(name, "revindex0"));
}

static value loop_cycle(runtime *rt, const invocation *in)
{
    const value choices = in->rest.positional;
    if (choices.length == 0)
        return jinja_fail(rt, "loop.cycle needs something to cycle through");
    return choices.items[in->self.loop->index % choices.length];
}

static value loop_changed(runtime *rt, const invocation *in)
{
    const bool same = value_equal(rt, in->self.loop->last_changed, in->rest.positional);
    in->self.loop->last_changed = in->rest.positional;
    return bool_value(!same);
}

const builtin jinja_loop_methods[] = {
    {"cycle", loop_cycle, .takes_more = true},
    {"changed", loop_changed, .takes_more = true},
    {},
};
