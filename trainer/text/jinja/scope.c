#include "text/jinja/interpreter.h"

struct binding {
    binding *next;
    uint32_t name;
    value content; /* ABSENT once cleared */
};

scope *scope_create(runtime *rt, scope *outer)
{
    scope *self = jinja_alloc(rt, sizeof *self);
    if (self)
        *self = (scope){.outer = outer};
    return self;
}

static binding *find_binding(runtime *rt, const scope *self, uint32_t name)
{
    binding *entry = self->bindings;
    size_t passed = 0;
    for (; entry && entry->name != name; passed++)
        entry = entry->next;
    jinja_spend(rt, 1 + passed / 4);
    return entry;
}

value scope_get(runtime *rt, const scope *inner, uint32_t name)
{
    for (; inner; inner = inner->outer) {
        const binding *entry = find_binding(rt, inner, name);
        if (entry && entry->content.kind != VALUE_ABSENT)
            return entry->content;
    }
    return rt->globals[name];
}

void scope_set(runtime *rt, scope *self, uint32_t name, value v)
{
    if (!self) {
        rt->globals[name] = v;
        return;
    }
    binding *entry = find_binding(rt, self, name);
    if (entry) {
        entry->content = v;
    } else if ((entry = jinja_alloc(rt, sizeof *entry))) {
        *entry = (binding){self->bindings, name, v};
        self->bindings = entry;
    }
}

void scope_clear(runtime *rt, scope *self)
{
    for (binding *entry = self->bindings; entry && jinja_spend(rt, 1); entry = entry->next)
        entry->content = ABSENT;
}

static void unpack(runtime *rt, scope *self, const node *targets, value v)
{
    const value list = value_items(rt, v);
    size_t count = 0;
    for (const node *target = targets; target && jinja_spend(rt, 1); target = target->next) {
        if (count < list.length)
            scope_assign(rt, self, target, list.items[count]);
        count++;
    }
    if (count != list.length)
        jinja_fail(rt, "cannot unpack %u values into %zu names", list.length, count);
}

void scope_assign(runtime *rt, scope *self, const node *target, value v)
{
    if (target->kind == NODE_NAME) {
        scope_set(rt, self, target->name, v);
    } else if (target->kind == NODE_LIST) {
        unpack(rt, self, target->items, v);
    } else {
        const value owner = scope_get(rt, self, target->left->name);
        if (owner.kind == VALUE_NAMESPACE)
            namespace_set(rt, owner, target->constant, v);
        else
            jinja_fail_type(rt, "a namespace to assign to", owner);
    }
}
