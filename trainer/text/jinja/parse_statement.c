/* Tags. Each tag's parser starts after the tag's name, and stops before the last "%}". */
#include "text/jinja/parser.h"

static node *parse_statements(parser *self, bool is_top_level);

/* Reads from the end of one tag to the name of the next that closes or divides a block. */
static node *parse_body(parser *self)
{
    parser_accept(self, ":");
    parser_expect(self, "%}");
    if (!jinja_enter(self->rt))
        return nullptr;
    node *body = parse_statements(self, false);
    jinja_leave(self->rt);
    return body;
}

/* A body with variables of its own. `in_loop` says whether it may break and continue. */
static node *parse_scope(parser *self, bool in_loop)
{
    const bool was_in_loop = self->in_loop;
    self->in_loop = in_loop;
    self->scopes++;
    node *body = parse_body(self);
    self->scopes--;
    self->in_loop = was_in_loop;
    return body;
}

static node *parse_targets(parser *self, bool allow_members);

static node *parse_target(parser *self, bool allow_members)
{
    if (parser_accept(self, "(") && jinja_enter(self->rt)) {
        node *inner = parse_targets(self, false);
        jinja_leave(self->rt);
        parser_expect(self, ")");
        return inner;
    }
    node *name = parser_name(self, parser_expect_name(self));
    if (!allow_members || !parser_accept(self, "."))
        return name;
    parser_note_use(self, name, false);
    const value member = parser_expect_name(self);
    return parser_node(self, (node){.kind = NODE_ATTRIBUTE, .left = name, .constant = member});
}

/* What can be assigned to: a name, a member of a namespace, or a tuple of those. */
static node *parse_targets(parser *self, bool allow_members)
{
    node *first = parse_target(self, allow_members);
    if (!parser_sees(self, 0, ","))
        return first;
    node *tuple = parser_node(self, (node){.kind = NODE_LIST, .items = first});
    for (node **end = &first->next; parser_accept(self, ",") && !parser_sees(self, 0, ")");)
        end = parser_link(end, parse_target(self, allow_members));
    return tuple;
}

static void note_assignment(parser *self, const node *target)
{
    if (self->rt->result != OK)
        return;
    if (target->kind == NODE_NAME)
        parser_note_use(self, target, true);
    for (const node *part = target->items; part; part = part->next)
        note_assignment(self, part);
}

/* The body of a set or filter block, passed through the filters that its tag names. */
static node *parse_captured(parser *self, bool has_filters, const char *closing)
{
    node *capture = parser_node(self, (node){.kind = NODE_CAPTURE});
    node *filtered = has_filters ? parse_filters(self, capture) : capture;
    capture->body = parse_scope(self, self->in_loop);
    parser_expect(self, closing);
    return filtered;
}

static node *parse_set(parser *self)
{
    node *set = parser_node(self, (node){.kind = NODE_SET});
    set->left = parse_targets(self, true);
    set->right = parser_accept(self, "=")
                     ? parse_tuple(self, true)
                     : parse_captured(self, parser_accept(self, "|"), "endset");
    note_assignment(self, set->left);
    return set;
}

static node *parse_filter_block(parser *self)
{
    return parse_captured(self, true, "endfilter");
}

static node *parse_if(parser *self)
{
    node *first = nullptr, **place = &first;
    self->conditions++;
    do {
        node *branch = *place = parser_node(self, (node){.kind = NODE_IF});
        branch->test = parse_tuple(self, false);
        branch->body = parse_body(self);
        place = &branch->otherwise;
    } while (parser_accept(self, "elif"));
    if (parser_accept(self, "else"))
        *place = parse_body(self);
    self->conditions--;
    parser_expect(self, "endif");
    return first;
}

static node *parse_for(parser *self)
{
    node *loop = parser_node(self, (node){.kind = NODE_FOR});
    loop->left = parse_targets(self, false);
    parser_expect(self, "in");
    loop->right = parse_tuple(self, false);
    self->scopes++;
    if (parser_accept(self, "if"))
        loop->test = parse_expression(self);
    self->scopes--;
    loop->code = parser_accept(self, "recursive");
    loop->body = parse_scope(self, true);
    if (parser_accept(self, "else"))
        loop->otherwise = parse_scope(self, self->in_loop && !loop->code);
    parser_expect(self, "endfor");
    return loop;
}

/* The opening parenthesis has been read. */
static void parse_parameters(parser *self, node *macro)
{
    self->scopes++;
    for (node **end = &macro->items; !parser_accept(self, ")") && self->rt->result == OK;) {
        if (end != &macro->items)
            parser_expect(self, ",");
        node *parameter = parser_name(self, parser_expect_name(self));
        if (parser_accept(self, "="))
            parameter->right = parse_expression(self);
        end = parser_link(end, parameter);
    }
    self->scopes--;
}

static void parse_macro_body(parser *self, node *macro, const char *closing)
{
    const int mentioned_outside = self->mentioned;
    self->mentioned = 0;
    macro->body = parse_scope(self, false);
    macro->code = self->mentioned;
    self->mentioned |= mentioned_outside;
    for (const node *parameter = macro->items; parameter && self->rt->result == OK;
         parameter = parameter->next)
        if (parameter->name < RESERVED_NAME_COUNT) /* then it is an ordinary parameter */
            macro->code &= ~(1 << parameter->name);
    parser_expect(self, closing);
}

static node *parse_macro(parser *self)
{
    node *name = parser_name(self, parser_expect_name(self));
    node *macro = parser_node(self, (node){.kind = NODE_MACRO, .constant = name->constant});
    note_assignment(self, name);
    parser_expect(self, "(");
    parse_parameters(self, macro);
    parse_macro_body(self, macro, "endmacro");
    return parser_node(self, (node){.kind = NODE_SET, .left = name, .right = macro});
}

/* A call block is a call with one more argument: its body, as the macro `caller`. */
static node *parse_call_block(parser *self)
{
    const value name = LITERAL("caller");
    node *caller = parser_node(self, (node){.kind = NODE_MACRO, .constant = name});
    if (parser_accept(self, "("))
        parse_parameters(self, caller);
    node *call = parse_expression(self);
    if (call->kind != NODE_CALL)
        return parser_fail_expecting(self, "a call");
    call->items = parser_node(
        self, (node){.kind = NODE_KEYWORD, .constant = name, .left = caller, .next = call->items});
    parse_macro_body(self, caller, "endcall");
    return call;
}

static node *parse_with(parser *self)
{
    node *with = parser_node(self, (node){.kind = NODE_WITH});
    for (node **end = &with->items; !parser_sees(self, 0, "%}") && self->rt->result == OK;) {
        if (end != &with->items)
            parser_expect(self, ",");
        node *set = parser_node(self, (node){.kind = NODE_SET});
        set->left = parse_targets(self, false);
        parser_expect(self, "=");
        set->right = parse_expression(self);
        end = parser_link(end, set);
    }
    with->body = parse_scope(self, self->in_loop);
    parser_expect(self, "endwith");
    return with;
}

static node *parse_generation(parser *self)
{
    node *capture = parser_node(self, (node){.kind = NODE_CAPTURE, .code = 1});
    self->program->marks_generation = true;
    capture->body = parse_scope(self, false);
    parser_expect(self, "endgeneration");
    return capture;
}

static node *parse_jump(parser *self)
{
    const control_flow flow = string_is(self->at[-1].content, "break") ? FLOW_BREAK : FLOW_CONTINUE;
    if (!self->in_loop)
        jinja_fail(self->rt, "break and continue belong inside a loop");
    return parser_node(self, (node){.kind = NODE_JUMP, .code = (int)flow});
}

static node *refuse_other_files(parser *self)
{
    jinja_fail(self->rt, "a chat template cannot use other files");
    return &self->spare;
}

static node *parse_tag(parser *self)
{
    static const struct {
        const char *name;
        node *(*parse)(parser *);
    } tags[] = {
        {"if", parse_if},
        {"for", parse_for},
        {"set", parse_set},
        {"macro", parse_macro},
        {"call", parse_call_block},
        {"filter", parse_filter_block},
        {"with", parse_with},
        {"generation", parse_generation},
        {"print", parse_expression},
        {"break", parse_jump},
        {"continue", parse_jump},
        {"include", refuse_other_files},
        {"import", refuse_other_files},
        {"from", refuse_other_files},
        {"extends", refuse_other_files},
    };
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (parser_accept(self, tags[i].name))
            return tags[i].parse(self);
    return parser_fail_expecting(self, "a known tag");
}

static bool sees_end_of_body(const parser *self)
{
    const lexeme *next = parser_peek(self, 0);
    return parser_sees(self, 0, "else") || parser_sees(self, 0, "elif") ||
           (next->kind == LEXEME_NAME && strncmp(next->content.text, "end", 3) == 0);
}

static node *parse_statements(parser *self, bool is_top_level)
{
    node *first = nullptr, **end = &first;
    while (parser_peek(self, 0)->kind != LEXEME_END) {
        if (parser_accept(self, "{{")) {
            end = parser_link(end, parse_tuple(self, true));
            parser_expect(self, "}}");
        } else if (parser_accept(self, "{%")) {
            if (!is_top_level && sees_end_of_body(self))
                break;
            end = parser_link(end, parse_tag(self));
            parser_expect(self, "%}");
        } else {
            const value text = self->at++->content;
            end = parser_link(end, parser_node(self, (node){NODE_CONSTANT, .constant = text}));
        }
    }
    return first;
}

node *parse_template(parser *self)
{
    return parse_statements(self, true);
}
