/* Expressions and statements. */
#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

void capture_begin(runtime *rt, value *saved)
{
    *saved = rt->output;
    rt->output = LITERAL("");
    if (!rt->outermost_output)
        rt->outermost_output = saved;
}

value capture_end(runtime *rt, const value *saved)
{
    const value captured = rt->output;
    rt->output = *saved;
    if (rt->outermost_output == saved)
        rt->outermost_output = nullptr;
    return captured;
}

static value evaluate_capture(runtime *rt, scope *variables, const node *capture)
{
    value saved;
    capture_begin(rt, &saved);
    jinja_execute(rt, scope_create(rt, variables), capture->body);
    const int64_t start = rt->outermost_output->length;
    const value text = capture_end(rt, &saved);
    if (capture->code) /* like transformers, assume that the block is the next thing printed */
        list_extend(rt, &rt->generated, (value[]){int_value(start), int_value(start + text.length)},
                    2);
    return text;
}

static value evaluate_container(runtime *rt, scope *variables, const node *container)
{
    value out = EMPTY((uint8_t)container->code);
    for (const node *item = container->items; item && jinja_spend(rt, 1); item = item->next) {
        const value first = jinja_evaluate(rt, variables, item);
        if (out.kind == VALUE_DICT) {
            item = item->next;
            dict_set(rt, &out, first, jinja_evaluate(rt, variables, item));
        } else {
            list_append(rt, &out, first);
        }
    }
    return out;
}

static void add_named(runtime *rt, arguments *given, value name, value v)
{
    name = require_string(rt, name);
    if (dict_get(rt, given->named, name).kind != VALUE_ABSENT)
        jinja_fail(rt, "the argument '%.*s' is given twice", SHOWN(name));
    dict_set(rt, &given->named, name, v);
}

static void add_spread(runtime *rt, arguments *given, value v, int stars)
{
    if (stars == 1) {
        const value list = value_items(rt, v);
        list_extend(rt, &given->positional, list.items, list.length);
    } else if (v.kind != VALUE_DICT) {
        jinja_fail_type(rt, "a dict after **", v);
    } else {
        for (size_t i = 0; i < v.length; i += 2)
            add_named(rt, given, v.items[i], v.items[i + 1]);
    }
}

static arguments evaluate_arguments(runtime *rt, scope *variables, const node *call)
{
    arguments given = {EMPTY(VALUE_TUPLE), EMPTY(VALUE_DICT)};
    for (const node *item = call->items; item; item = item->next) {
        if (item->kind == NODE_KEYWORD)
            add_named(rt, &given, item->constant, jinja_evaluate(rt, variables, item->left));
        else if (item->kind == NODE_SPREAD)
            add_spread(rt, &given, jinja_evaluate(rt, variables, item->left), item->code);
        else
            list_append(rt, &given.positional, jinja_evaluate(rt, variables, item));
    }
    rt->line = call->line;
    return given;
}

static value evaluate_call(runtime *rt, scope *variables, const node *call, value callee)
{
    const arguments given = evaluate_arguments(rt, variables, call);
    if (call->kind == NODE_BUILTIN && !call->builtin)
        return jinja_fail(rt, "the filter or test '%.*s' is not supported", SHOWN(call->constant));
    if (call->kind == NODE_BUILTIN)
        return builtin_call(rt, call->builtin, callee, &given);
    if (callee.kind == VALUE_FUNCTION)
        return builtin_call(rt, callee.function->builtin, callee.function->self, &given);
    if (callee.kind == VALUE_MACRO)
        return macro_call(rt, callee.macro, &given);
    if (callee.kind == VALUE_LOOP)
        return loop_call(rt, callee.loop, &given);
    return jinja_fail_type(rt, "something to call", callee);
}

static value evaluate_slice(runtime *rt, scope *variables, const node *slice, value owner)
{
    const value start = jinja_evaluate(rt, variables, slice->items);
    const value stop = jinja_evaluate(rt, variables, slice->items->next);
    const value step = jinja_evaluate(rt, variables, slice->items->next->next);
    return value_slice(rt, owner, start, stop, step);
}

static value evaluate_comparisons(runtime *rt, scope *variables, const node *operand, value left)
{
    for (; operand && jinja_spend(rt, 1); operand = operand->next) {
        const value right = jinja_evaluate(rt, variables, operand->left);
        if (!value_compare(rt, (comparison)operand->code, left, right))
            return bool_value(false);
        left = right;
    }
    return bool_value(true);
}

/* The kinds that begin by evaluating `left`. */
static value evaluate_operation(runtime *rt, scope *variables, const node *operation)
{
    const value left = jinja_evaluate(rt, variables, operation->left);
    rt->line = operation->line;
    switch (operation->kind) {
    case NODE_ATTRIBUTE:
        return value_attribute(rt, left, operation->constant);
    case NODE_ITEM:
        return value_item(rt, left, jinja_evaluate(rt, variables, operation->right));
    case NODE_SLICE:
        return evaluate_slice(rt, variables, operation, left);
    case NODE_NOT:
        return bool_value(!value_is_true(left));
    case NODE_SIGN:
        if (!is_number(left))
            return jinja_fail_type(rt, "a number", left);
        return value_arithmetic(rt, ARITHMETIC_MULTIPLY, left, int_value(operation->code));
    case NODE_AND:
        return value_is_true(left) ? jinja_evaluate(rt, variables, operation->right) : left;
    case NODE_OR:
        return value_is_true(left) ? left : jinja_evaluate(rt, variables, operation->right);
    case NODE_ARITHMETIC:
        return value_arithmetic(rt, (arithmetic)operation->code, left,
                                jinja_evaluate(rt, variables, operation->right));
    case NODE_COMPARE:
        return evaluate_comparisons(rt, variables, operation->items, left);
    default:
        return evaluate_call(rt, variables, operation, left);
    }
}

static value evaluate_compound(runtime *rt, scope *variables, const node *expression)
{
    if (expression->kind == NODE_CONDITIONAL) {
        if (value_is_true(jinja_evaluate(rt, variables, expression->test)))
            return jinja_evaluate(rt, variables, expression->left);
        return expression->right ? jinja_evaluate(rt, variables, expression->right) : UNDEFINED;
    }
    if (expression->left)
        return evaluate_operation(rt, variables, expression);
    if (expression->kind == NODE_LIST)
        return evaluate_container(rt, variables, expression);
    if (expression->kind == NODE_CAPTURE)
        return evaluate_capture(rt, variables, expression);
    closure *macro = jinja_alloc(rt, sizeof *macro);
    if (!macro)
        return UNDEFINED;
    *macro = (closure){expression, variables};
    return (value){.kind = VALUE_MACRO, .macro = macro};
}

value jinja_evaluate(runtime *rt, scope *variables, const node *expression)
{
    if (expression->kind == NODE_CONSTANT)
        return expression->constant;
    if (expression->kind == NODE_NAME)
        return scope_get(rt, variables, expression->name);
    if (!jinja_enter(rt))
        return UNDEFINED;
    const value result = evaluate_compound(rt, variables, expression);
    jinja_leave(rt);
    return result;
}

static void execute_with(runtime *rt, scope *variables, const node *with)
{
    scope *inner = scope_create(rt, variables);
    for (const node *set = with->items; set && jinja_spend(rt, 1); set = set->next)
        scope_assign(rt, inner, set->left, jinja_evaluate(rt, variables, set->right));
    jinja_execute(rt, inner, with->body);
}

static void execute_statement(runtime *rt, scope *variables, const node *statement)
{
    if (statement->kind == NODE_IF) {
        const bool holds = value_is_true(jinja_evaluate(rt, variables, statement->test));
        jinja_execute(rt, variables, holds ? statement->body : statement->otherwise);
    } else if (statement->kind == NODE_FOR) {
        loop_run(rt, variables, statement, jinja_evaluate(rt, variables, statement->right), 0);
    } else if (statement->kind == NODE_WITH) {
        execute_with(rt, variables, statement);
    } else if (statement->kind == NODE_JUMP) {
        rt->flow = (control_flow)statement->code;
    } else {
        const bool is_set = statement->kind == NODE_SET;
        const value result = jinja_evaluate(rt, variables, is_set ? statement->right : statement);
        if (rt->flow != FLOW_ONWARD) /* a captured block jumped out */
            return;
        if (is_set)
            scope_assign(rt, variables, statement->left, result);
        else
            print_str(rt, &rt->output, result);
    }
}

void jinja_execute(runtime *rt, scope *variables, const node *statements)
{
    for (; statements && rt->flow == FLOW_ONWARD; statements = statements->next) {
        rt->line = statements->line;
        if (!jinja_enter(rt))
            return;
        execute_statement(rt, variables, statements);
        jinja_leave(rt);
    }
}
