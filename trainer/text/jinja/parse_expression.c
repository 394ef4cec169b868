/* Expressions, from the tightest binding to the loosest. */
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/parser.h"

static node *constant_node(parser *self, value constant)
{
    constant.growable = false; /* threads will share it */
    return parser_node(self, (node){.kind = NODE_CONSTANT, .constant = constant});
}

static node *binary_node(parser *self, node_kind kind, int code, node *left,
                         node *(*parse_right)(parser *))
{
    node *made = parser_node(self, (node){.kind = kind, .code = code, .left = left});
    made->right = parse_right(self);
    return made;
}

/* Steps through a list with commas, which may end with one. Consumes the closing bracket. */
static bool more_items(parser *self, bool is_first, const char *closing)
{
    if (!is_first && !parser_accept(self, ",")) {
        parser_expect(self, closing);
        return false;
    }
    return !parser_accept(self, closing) && self->rt->result == OK;
}

static node *parse_container(parser *self, value_kind kind, const char *closing)
{
    node *list = parser_node(self, (node){.kind = NODE_LIST, .code = (int)kind});
    for (node **end = &list->items; more_items(self, end == &list->items, closing);) {
        end = parser_link(end, parse_expression(self));
        if (kind == VALUE_DICT) {
            parser_expect(self, ":");
            end = parser_link(end, parse_expression(self));
        }
    }
    return list;
}

static node *parse_constant(parser *self)
{
    value constant = self->at++->content;
    while (constant.kind == VALUE_STRING && parser_peek(self, 0)->kind == LEXEME_CONSTANT &&
           self->at->content.kind == VALUE_STRING)
        string_append(self->rt, &constant, self->at++->content);
    return constant_node(self, constant);
}

static node *parse_primary(parser *self)
{
    if (parser_peek(self, 0)->kind == LEXEME_CONSTANT)
        return parse_constant(self);
    if (parser_accept(self, "true") || parser_accept(self, "True"))
        return constant_node(self, bool_value(true));
    if (parser_accept(self, "false") || parser_accept(self, "False"))
        return constant_node(self, bool_value(false));
    if (parser_accept(self, "none") || parser_accept(self, "None"))
        return constant_node(self, NONE);
    if (parser_peek(self, 0)->kind == LEXEME_NAME) {
        node *name = parser_name(self, parser_expect_name(self));
        parser_note_use(self, name, false);
        return name;
    }
    if (parser_accept(self, "["))
        return parse_container(self, VALUE_LIST, "]");
    if (parser_accept(self, "{"))
        return parse_container(self, VALUE_DICT, "}");
    if (!parser_accept(self, "("))
        return parser_fail_expecting(self, "an expression");
    if (parser_accept(self, ")"))
        return constant_node(self, EMPTY(VALUE_TUPLE));
    node *inner = parse_tuple(self, true);
    parser_expect(self, ")");
    return inner;
}

static node *parse_argument(parser *self)
{
    node *argument;
    if (parser_sees(self, 0, "*") || parser_sees(self, 0, "**")) {
        const int stars = (int)self->at++->content.length;
        argument = parser_node(self, (node){.kind = NODE_SPREAD, .code = stars});
    } else if (parser_sees(self, 1, "=")) {
        const value name = parser_expect_name(self);
        argument = parser_node(self, (node){.kind = NODE_KEYWORD, .constant = name});
        parser_expect(self, "=");
    } else {
        return parse_expression(self);
    }
    argument->left = parse_expression(self);
    return argument;
}

/* The opening parenthesis has been read. */
static node *parse_arguments(parser *self, node *call)
{
    for (node **end = &call->items; more_items(self, end == &call->items, ")");)
        end = parser_link(end, parse_argument(self));
    return call;
}

static node *parse_slice_bound(parser *self)
{
    const bool is_omitted = parser_sees(self, 0, ":") || parser_sees(self, 0, "]");
    return is_omitted ? constant_node(self, NONE) : parse_expression(self);
}

/* The opening bracket has been read. */
static node *parse_subscript(parser *self, node *owner)
{
    node *made = parser_node(self, (node){.kind = NODE_ITEM, .left = owner});
    node *first = parser_sees(self, 0, ":") ? constant_node(self, NONE) : parse_tuple(self, true);
    if (parser_accept(self, ":")) {
        made->kind = NODE_SLICE;
        node **end = parser_link(parser_link(&made->items, first), parse_slice_bound(self));
        parser_link(end,
                    parser_accept(self, ":") ? parse_slice_bound(self) : constant_node(self, NONE));
    } else {
        made->right = first;
    }
    parser_expect(self, "]");
    return made;
}

static node *parse_postfix(parser *self, node *left)
{
    for (;;) {
        if (parser_accept(self, "[")) {
            left = parse_subscript(self, left);
        } else if (parser_accept(self, "(")) {
            left =
                parse_arguments(self, parser_node(self, (node){.kind = NODE_CALL, .left = left}));
        } else if (!parser_accept(self, ".")) {
            return left;
        } else if (parser_peek(self, 0)->content.kind == VALUE_INT) {
            left = binary_node(self, NODE_ITEM, 0, left, parse_constant);
        } else {
            const value name = parser_expect_name(self);
            left =
                parser_node(self, (node){.kind = NODE_ATTRIBUTE, .left = left, .constant = name});
        }
    }
}

static node *parse_builtin(parser *self, node *input, const builtin *(*find)(value name))
{
    const value name = parser_expect_name(self);
    return parser_node(
        self, (node){.kind = NODE_BUILTIN, .left = input, .constant = name, .builtin = find(name)});
}

node *parse_filters(parser *self, node *input)
{
    do {
        input = parse_builtin(self, input, builtin_find_filter);
        if (parser_accept(self, "("))
            parse_arguments(self, input);
    } while (parser_accept(self, "|"));
    return input;
}

/* Whether one argument follows a test without parentheses, as in `is divisibleby 3`. */
static bool sees_bare_argument(const parser *self)
{
    const lexeme_kind kind = parser_peek(self, 0)->kind;
    if (kind == LEXEME_NAME)
        return !parser_sees(self, 0, "else") && !parser_sees(self, 0, "or") &&
               !parser_sees(self, 0, "and");
    return kind == LEXEME_CONSTANT || parser_sees(self, 0, "[") || parser_sees(self, 0, "{");
}

static node *parse_test(parser *self, node *input)
{
    const bool negated = parser_accept(self, "not");
    node *test = parse_builtin(self, input, builtin_find_test);
    if (parser_accept(self, "("))
        parse_arguments(self, test);
    else if (sees_bare_argument(self))
        test->items = parse_postfix(self, parse_primary(self));
    return negated ? parser_node(self, (node){.kind = NODE_NOT, .left = test}) : test;
}

/* Guards the parser's own recursion. */
static node *descend(parser *self, node *(*parse)(parser *))
{
    if (!jinja_enter(self->rt))
        return &self->spare;
    node *parsed = parse(self);
    jinja_leave(self->rt);
    return parsed;
}

static node *parse_signed(parser *self)
{
    const int sign = parser_accept(self, "-") ? -1 : parser_accept(self, "+");
    if (sign == 0)
        return parse_postfix(self, parse_primary(self));
    node *operand = descend(self, parse_signed);
    return parser_node(self, (node){.kind = NODE_SIGN, .code = sign, .left = operand});
}

static node *parse_filtered(parser *self)
{
    node *left = descend(self, parse_signed);
    for (;;) {
        if (parser_accept(self, "|"))
            left = parse_filters(self, left);
        else if (parser_accept(self, "is"))
            left = parse_test(self, left);
        else if (parser_accept(self, "("))
            left =
                parse_arguments(self, parser_node(self, (node){.kind = NODE_CALL, .left = left}));
        else
            return left;
    }
}

/* Operators that bind at least as tightly as `weakest`. In Jinja all group to the left. */
static node *parse_arithmetic(parser *self, int weakest)
{
    static const int strength[] = {
        [ARITHMETIC_ADD] = 1,      [ARITHMETIC_SUBTRACT] = 1, [ARITHMETIC_CONCATENATE] = 2,
        [ARITHMETIC_MULTIPLY] = 3, [ARITHMETIC_DIVIDE] = 3,   [ARITHMETIC_FLOOR_DIVIDE] = 3,
        [ARITHMETIC_MODULO] = 3,   [ARITHMETIC_POWER] = 4,
    };
    node *left = parse_filtered(self);
    for (;;) {
        arithmetic found = 0;
        while (found < COUNT_OF(strength) &&
               (strength[found] < weakest || !parser_accept(self, arithmetic_symbol(found))))
            found++;
        if (found == COUNT_OF(strength))
            return left;
        left = parser_node(self, (node){.kind = NODE_ARITHMETIC, .code = (int)found, .left = left});
        left->right = parse_arithmetic(self, strength[found] + 1);
    }
}

/* Returns a `comparison`, or -1. */
static int accept_comparison(parser *self)
{
    static const char *const symbols[] = {"==", "!=", "<", "<=", ">", ">=", "in"};
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (parser_accept(self, symbols[i]))
            return (int)i;
    if (!parser_sees(self, 0, "not") || !parser_sees(self, 1, "in"))
        return -1;
    self->at += 2;
    return COMPARE_NOT_IN;
}

static node *parse_comparison(parser *self)
{
    node *left = parse_arithmetic(self, 1), *operands = nullptr, **end = &operands;
    for (int test; (test = accept_comparison(self)) >= 0;) {
        node *right = parse_arithmetic(self, 1);
        end = parser_link(
            end, parser_node(self, (node){.kind = NODE_OPERAND, .code = test, .left = right}));
    }
    return operands
               ? parser_node(self, (node){.kind = NODE_COMPARE, .left = left, .items = operands})
               : left;
}

static node *parse_not(parser *self)
{
    if (!parser_accept(self, "not"))
        return parse_comparison(self);
    node *operand = descend(self, parse_not);
    return parser_node(self, (node){.kind = NODE_NOT, .left = operand});
}

static node *parse_and(parser *self)
{
    node *left = parse_not(self);
    while (parser_accept(self, "and"))
        left = binary_node(self, NODE_AND, 0, left, parse_not);
    return left;
}

static node *parse_or(parser *self)
{
    node *left = parse_and(self);
    while (parser_accept(self, "or"))
        left = binary_node(self, NODE_OR, 0, left, parse_and);
    return left;
}

node *parse_expression(parser *self)
{
    node *left = parse_or(self);
    while (parser_accept(self, "if")) {
        left = parser_node(self, (node){.kind = NODE_CONDITIONAL, .left = left});
        left->test = parse_or(self);
        if (parser_accept(self, "else"))
            left->right = descend(self, parse_expression);
    }
    return left;
}

static bool sees_end_of_tuple(const parser *self)
{
    return parser_sees(self, 0, "}}") || parser_sees(self, 0, "%}") || parser_sees(self, 0, ")");
}

node *parse_tuple(parser *self, bool allow_conditional)
{
    node *(*const parse_item)(parser *) = allow_conditional ? parse_expression : parse_or;
    node *first = parse_item(self);
    if (!parser_sees(self, 0, ","))
        return first;
    node *tuple = parser_node(self, (node){.kind = NODE_LIST, .code = VALUE_TUPLE, .items = first});
    for (node **end = &first->next; parser_accept(self, ",") && !sees_end_of_tuple(self);)
        end = parser_link(end, parse_item(self));
    return tuple;
}
