/* Runs a syntax tree, printing into rt->output. */
#ifndef VULKORA_TEXT_JINJA_INTERPRETER_H
#define VULKORA_TEXT_JINJA_INTERPRETER_H

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

typedef struct binding binding;

/* The variables of a loop, a macro or a block. nullptr stands for the top level, rt->globals. */
typedef struct scope {
    struct scope *outer;
    binding *bindings;
} scope;

/* After a failure this returns nullptr, which is harmless, as nothing more runs. */
scope *scope_create(runtime *rt, scope *outer);
value scope_get(runtime *rt, const scope *inner, uint32_t name);
void scope_set(runtime *rt, scope *self, uint32_t name, value v);
/* Forgets the scope's own variables, but keeps their memory. */
void scope_clear(runtime *rt, scope *self);
/* `target` is a name, a member of a namespace, or a tuple of those. */
void scope_assign(runtime *rt, scope *self, const node *target, value v);

value jinja_evaluate(runtime *rt, scope *variables, const node *expression);
void jinja_execute(runtime *rt, scope *variables, const node *statements);

/* What is printed between these two calls is returned, and not output. `saved` must stay put. */
void capture_begin(runtime *rt, value *saved);
value capture_end(runtime *rt, const value *saved);

typedef struct closure {
    const node *definition;
    scope *outer;
} closure;

value macro_call(runtime *rt, const closure *macro, const arguments *given);

typedef struct loop_state loop_state;

/* Runs a NODE_FOR over `source`. `depth` counts the recursive calls around it. */
void loop_run(runtime *rt, scope *outer, const node *definition, value source, int depth);
value loop_call(runtime *rt, const loop_state *loop, const arguments *given);
value loop_attribute(runtime *rt, loop_state *loop, value name); /* ABSENT if it has none */

#endif
