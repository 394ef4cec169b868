/* The contracts of op.h, as checks. A failure here is a fault in the model's code. */
#include "ops/program.h"

enum {
    OPTIONAL = 1, /* the view may be absent */
    UNALIGNED = 2 /* its width need not be a multiple of WIDTH_UNIT */
};

static bool is(view v, element_type type, int rows, int cols, int flags)
{
    if (!view_present(v))
        return flags & OPTIONAL;
    const bool aligned = (v.cols | v.stride | (int)(v.offset % WIDTH_UNIT)) % WIDTH_UNIT == 0;
    return v.type == type && v.rows == rows && v.cols == cols && (aligned || flags & UNALIGNED);
}

static bool is_like(view v, element_type type, view model, int flags)
{
    return is(v, type, model.rows, model.cols, flags);
}

static bool is_dense(view v, element_type type)
{
    return view_present(v) && v.type == type && v.stride == v.cols;
}

/* `narrow` is t or dt. An `out` of 0 is unknown to the op, and so is an `in` of 0. */
static bool lora_fits(const precision_policy *types, const lora_group *lora, view narrow, int rows,
                      int in, int out)
{
    if (lora->count == 0)
        return !view_present(narrow);
    if (lora->count > LORA_PART_LIMIT || lora->rank > 256)
        return false;
    int next_col = 0;
    for (const lora_part *part = lora->parts; part < lora->parts + lora->count; part++) {
        if (part->first_col < next_col || (part->first_col | part->cols) % WIDTH_UNIT != 0)
            return false;
        next_col = part->first_col + part->cols;
    }
    const int ranks = lora->count * lora->rank;
    return (out == 0 || next_col <= out) && is(narrow, types->low_rank, rows, ranks, 0) &&
           is(lora->a, types->precise, ranks, in ? in : lora->a.cols, 0) &&
           is(lora->b, types->precise, lora_first_b_row(lora, lora->count), lora->rank, 0) &&
           is(lora->row_keys, TYPE_I32, rows, 1, OPTIONAL | UNALIGNED);
}

static bool linear_fits(const program *code, const linear_op *o)
{
    const precision_policy *types = &code->policy;
    const weight_shape *w = &code->weights[o->weight];
    const int rows = o->x.rows;
    const bool precise_y = !view_present(o->gated) && is(o->y, types->precise, rows, w->rows, 0);
    return is(o->x, types->operand, rows, w->cols, 0) &&
           is(o->bias, types->precise, 1, w->rows, OPTIONAL) &&
           is(o->residual, types->precise, rows, w->rows, OPTIONAL) &&
           !(view_present(o->residual) && view_present(o->gated)) &&
           (precise_y || is(o->y, types->operand, rows, w->rows, 0)) &&
           is(o->gated, types->operand, rows, w->rows / 2, OPTIONAL) &&
           lora_fits(types, &o->lora, o->t, rows, w->cols, w->rows);
}

static bool linear_backward_fits(const program *code, const linear_backward_op *o)
{
    const precision_policy *types = &code->policy;
    const weight_shape *w = &code->weights[o->weight];
    const int rows = o->dy.rows;
    return is(o->dy, types->operand, rows, w->rows, 0) &&
           is(o->gate_up, types->operand, rows, 2 * w->cols, OPTIONAL) &&
           is(o->dx, types->operand, rows, view_present(o->gate_up) ? 2 * w->cols : w->cols, 0) &&
           lora_fits(types, &o->lora, o->dt, rows, w->cols, w->rows);
}

static bool lora_gradient_fits(const precision_policy *types, const lora_gradient_op *o)
{
    return is_like(o->x, types->operand, o->x, 0) &&
           is(o->dy, types->operand, o->x.rows, o->dy.cols, 0) &&
           lora_fits(types, &o->lora, o->t, o->x.rows, o->x.cols, o->dy.cols) &&
           is_like(o->dt, types->low_rank, o->t, 0) && o->da.tensor == o->db.tensor &&
           is_like(o->da, types->precise, o->lora.a, 0) &&
           is_like(o->db, types->precise, o->lora.b, 0);
}

static bool norm_fits(const precision_policy *types, view x, view gain, view y)
{
    return is_like(x, types->precise, x, 0) && is(gain, types->precise, 1, x.cols, 0) &&
           is_like(y, types->operand, x, 0);
}

static bool heads_fit(head_layout heads)
{
    return heads.kv_heads > 0 && heads.query_heads % heads.kv_heads == 0 && heads.size > 0 &&
           heads.size <= 256 && heads.size % WIDTH_UNIT == 0;
}

static bool rope_fits(const precision_policy *types, head_layout heads, view turned, view gains,
                      view rotation)
{
    const int cols = (heads.query_heads + heads.kv_heads) * heads.size;
    return heads_fit(heads) && is(turned, types->operand, turned.rows, cols, 0) &&
           is(gains, types->precise, 2, heads.size, OPTIONAL) &&
           is(rotation, types->precise, turned.rows, heads.size, 0);
}

static bool qkv_fit(const precision_policy *types, head_layout heads, view q, view k, view v)
{
    return heads_fit(heads) && is(q, types->operand, q.rows, heads.query_heads * heads.size, 0) &&
           is(k, types->operand, q.rows, heads.kv_heads * heads.size, 0) &&
           is_like(v, types->operand, k, 0);
}

static bool attention_fits(const precision_policy *types, const attention_op *o)
{
    return qkv_fit(types, o->heads, o->q, o->k, o->v) &&
           is(o->spans, TYPE_I32, o->q.rows, 2, UNALIGNED) &&
           is_like(o->out, types->operand, o->q, 0) &&
           is(o->log_sum_exp, types->precise, o->q.rows, o->heads.query_heads, UNALIGNED);
}

static bool attention_backward_fits(const precision_policy *types, const attention_backward_op *o)
{
    return attention_fits(types, &o->forward) &&
           qkv_fit(types, o->forward.heads, o->dq, o->dk, o->dv) && o->dq.tensor == o->dk.tensor &&
           o->dq.tensor == o->dv.tensor && is_like(o->dq, types->operand, o->forward.q, 0) &&
           is_like(o->dout, types->operand, o->forward.q, 0) &&
           is_like(o->scratch, types->precise, o->forward.log_sum_exp, UNALIGNED);
}

static bool cached_attention_fits(const precision_policy *types, const cached_attention_op *o)
{
    return qkv_fit(types, o->heads, o->q, o->k, o->v) &&
           is(o->slots, TYPE_I32, o->q.rows, 2, UNALIGNED) && o->key_cache.rows % 64 == 0 &&
           is(o->key_cache, types->cache, o->key_cache.rows, o->k.cols, 0) &&
           is_like(o->value_cache, types->cache, o->key_cache, 0) &&
           is_like(o->out, types->operand, o->q, 0);
}

static bool gather_fits(const precision_policy *types, const gather_op *o)
{
    const int rows = view_present(o->index) ? o->index.rows : o->x.rows;
    return is_like(o->x, types->precise, o->x, 0) &&
           is(o->index, TYPE_I32, rows, 1, OPTIONAL | UNALIGNED) &&
           (is(o->y, types->precise, rows, o->x.cols, 0) ||
            is(o->y, types->operand, rows, o->x.cols, 0));
}

static bool cross_entropy_fits(const precision_policy *types, const cross_entropy_op *o)
{
    return is_like(o->logits, types->precise, o->logits, 0) && o->vocabulary <= o->logits.cols &&
           is(o->target_spans, TYPE_I32, o->logits.rows, 2, UNALIGNED) &&
           is(o->tokens, TYPE_I32, o->tokens.rows, 1, UNALIGNED) &&
           is_like(o->weights, types->precise, o->tokens, UNALIGNED) &&
           is(o->losses, types->precise, o->logits.rows, 1, UNALIGNED) &&
           is_like(o->dlogits, types->operand, o->logits, OPTIONAL);
}

static bool update_fits(const precision_policy *types, const update_op *o)
{
    return is(o->norm_squared, types->precise, 1, 1, UNALIGNED) &&
           is_dense(o->gradient, types->precise) &&
           is_like(o->parameters, types->precise, o->gradient, 0) &&
           is_like(o->m, types->precise, o->gradient, OPTIONAL) &&
           is_like(o->v, types->precise, o->gradient, view_present(o->m) ? 0 : OPTIONAL);
}

static bool op_fits(const program *code, const op *o)
{
    const precision_policy *types = &code->policy;
    switch (o->kind) {
    case OP_LINEAR:
        return linear_fits(code, &o->linear);
    case OP_LINEAR_BACKWARD:
        return linear_backward_fits(code, &o->linear_backward);
    case OP_LORA_DOWN: {
        const lora_down_op *down = &o->lora_down;
        return down->lora.count > 0 && is_like(down->x, types->operand, down->x, 0) &&
               lora_fits(types, &down->lora, down->t, down->x.rows, down->x.cols, 0);
    }
    case OP_LORA_UP_BACKWARD: {
        const lora_up_backward_op *up = &o->lora_up_backward;
        return up->lora.count > 0 && is_like(up->dy, types->operand, up->dy, 0) &&
               lora_fits(types, &up->lora, up->dt, up->dy.rows, 0, up->dy.cols);
    }
    case OP_LORA_GRADIENT:
        return lora_gradient_fits(types, &o->lora_gradient);
    case OP_RMSNORM:
        return norm_fits(types, o->rmsnorm.x, o->rmsnorm.gain, o->rmsnorm.y);
    case OP_RMSNORM_BACKWARD: {
        const rmsnorm_backward_op *norm = &o->rmsnorm_backward;
        return norm_fits(types, norm->x, norm->gain, norm->dy) &&
               is_like(norm->residual, types->precise, norm->x, OPTIONAL) &&
               is_like(norm->dx, types->precise, norm->x, 0) &&
               is_like(norm->dx_operand, types->operand, norm->x, OPTIONAL);
    }
    case OP_ROPE:
        return rope_fits(types, o->rope.heads, o->rope.x, o->rope.gains, o->rope.rotation) &&
               is_like(o->rope.y, types->operand, o->rope.x, 0);
    case OP_ROPE_BACKWARD: {
        const rope_backward_op *rope = &o->rope_backward;
        return rope_fits(types, rope->heads, rope->gradient, rope->gains, rope->rotation) &&
               view_present(rope->x) == view_present(rope->gains) &&
               is_like(rope->x, types->operand, rope->gradient, OPTIONAL);
    }
    case OP_ATTENTION:
        return attention_fits(types, &o->attention);
    case OP_ATTENTION_BACKWARD:
        return attention_backward_fits(types, &o->attention_backward);
    case OP_CACHED_ATTENTION:
        return cached_attention_fits(types, &o->cached_attention);
    case OP_GATHER:
        return gather_fits(types, &o->gather);
    case OP_STASH:
    case OP_RESTORE:
        return is_like(o->stash.values, types->precise, o->stash.values, 0) &&
               is(o->stash.stash, TYPE_I32, o->stash.values.rows, stash_words(o->stash.values.cols),
                  UNALIGNED);
    case OP_CROSS_ENTROPY:
        return cross_entropy_fits(types, &o->cross_entropy);
    case OP_SUM:
        return is_dense(o->sum.x, types->precise) &&
               is(o->sum.total, types->precise, 1, 1, UNALIGNED);
    case OP_CLEAR:
        return is_dense(o->clear.x, types->precise);
    case OP_UPDATE:
        return update_fits(types, &o->update);
    default:
        return false;
    }
}

status program_validate(const program *self, error *err)
{
    if (self->tensor_storage.failed || self->weight_storage.failed || self->op_storage.failed)
        return error_memory(err, "building the op list");
    for (int i = 0; i < self->op_count; i++) {
        if (!op_fits(self, &self->ops[i]))
            return error_set(err, ERR_INTERNAL,
                             "op %d (%s) has operands that do not fit; please report this fault", i,
                             op_name(self->ops[i].kind));
    }
    return OK;
}
