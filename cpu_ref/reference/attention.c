/* Attention, one query and one head at a time. */
#include "reference/ops.h"

#include <math.h>

static double *head_of(const reference *self, view v, int row, int head, int size)
{
    return row_of(self, v, row) + (size_t)head * size;
}

static int kv_head_of(head_layout heads, int query_head)
{
    return query_head / (heads.query_heads / heads.kv_heads);
}

/* Without spans, a query sees every key that it is offered. */
static bool sees(const reference *self, view spans, int query, int key)
{
    return !view_present(spans) || query < integers_of(self, spans, key)[1];
}

static double score(const reference *self, const attention_op *o, int query, int key, int head)
{
    const int size = o->heads.size;
    return o->scale * dot(head_of(self, o->q, query, head, size),
                          head_of(self, o->k, key, kv_head_of(o->heads, head), size), size);
}

/* Adds to the query's output from the keys first to last; returns the log of the divisor. */
static double attend(const reference *self, const attention_op *o, int query, int head, int first,
                     int last)
{
    const int size = o->heads.size;
    double largest = -INFINITY, divisor = 0;
    for (int key = first; key <= last; key++)
        if (sees(self, o->spans, query, key))
            largest = fmax(largest, score(self, o, query, key, head));
    for (int key = first; key <= last; key++)
        if (sees(self, o->spans, query, key))
            divisor += exp(score(self, o, query, key, head) - largest);
    for (int key = first; key <= last; key++)
        if (sees(self, o->spans, query, key))
            add_scaled(head_of(self, o->out, query, head, size),
                       exp(score(self, o, query, key, head) - largest) / divisor,
                       head_of(self, o->v, key, kv_head_of(o->heads, head), size), size);
    return largest + log(divisor);
}

void reference_attention(const reference *self, const attention_op *o)
{
    reference_clear(self, o->out);
    for (int query = 0; query < o->q.rows; query++)
        for (int head = 0; head < o->heads.query_heads; head++)
            row_of(self, o->log_sum_exp, query)[head] = attend(self, o, query, head, 0, query);
}

/* With p the softmax and ds = p (dout . v - dout . out):
 * dv += p dout, dq += scale ds k, dk += scale ds q. */
static void attend_backward(const reference *self, const attention_backward_op *o, int query,
                            int head)
{
    const attention_op *f = &o->forward;
    const int size = f->heads.size, kv = kv_head_of(f->heads, head);
    const double *dout = head_of(self, o->dout, query, head, size);
    const double mean = dot(dout, head_of(self, f->out, query, head, size), size);
    const double log_sum_exp = row_of(self, f->log_sum_exp, query)[head];
    for (int key = 0; key <= query; key++) {
        if (!sees(self, f->spans, query, key))
            continue;
        const double p = exp(score(self, f, query, key, head) - log_sum_exp);
        const double ds = p * (dot(dout, head_of(self, f->v, key, kv, size), size) - mean);
        add_scaled(head_of(self, o->dv, key, kv, size), p, dout, size);
        add_scaled(head_of(self, o->dq, query, head, size), f->scale * ds,
                   head_of(self, f->k, key, kv, size), size);
        add_scaled(head_of(self, o->dk, key, kv, size), f->scale * ds,
                   head_of(self, f->q, query, head, size), size);
    }
}

void reference_attention_backward(const reference *self, const attention_backward_op *o)
{
    reference_clear(self, o->dq);
    reference_clear(self, o->dk);
    reference_clear(self, o->dv);
    for (int query = 0; query < o->dq.rows; query++)
        for (int head = 0; head < o->forward.heads.query_heads; head++)
            attend_backward(self, o, query, head);
}

void reference_cached_attention(const reference *self, const cached_attention_op *o)
{
    for (int row = 0; row < o->q.rows; row++) {
        const int slot = integers_of(self, o->slots, row)[1];
        for (int i = 0; i < o->k.cols; i++) {
            row_of(self, o->key_cache, slot)[i] = row_of(self, o->k, row)[i];
            row_of(self, o->value_cache, slot)[i] = row_of(self, o->v, row)[i];
        }
    }
    const attention_op over_cache = {.heads = o->heads,
                                     .scale = o->scale,
                                     .q = o->q,
                                     .k = o->key_cache,
                                     .v = o->value_cache,
                                     .out = o->out};
    reference_clear(self, o->out);
    for (int row = 0; row < o->q.rows; row++) {
        const int32_t *slots = integers_of(self, o->slots, row);
        for (int head = 0; head < o->heads.query_heads; head++)
            attend(self, &over_cache, row, head, slots[0], slots[1]);
    }
}
