#include "ops/placement.h"

#include "base/numbers.h"

#include <limits.h>
#include <stdlib.h>

typedef struct {
    int tensor;
    int first_op, last_op;
    bool offloaded;
    size_t bytes;
    tensor_place place;
} tenant;

static void find_lifetimes(const program *code, size_t alignment, tenant *tenants)
{
    for (int t = 0; t < code->tensor_count; t++) {
        const tensor *declared = &code->tensors[t];
        const bool persistent = declared->lifetime == TENSOR_PERSISTENT;
        tenants[t] = (tenant){.tensor = t,
                              .first_op = persistent ? 0 : INT_MAX,
                              .last_op = persistent ? INT_MAX : -1,
                              .offloaded = declared->lifetime == TENSOR_OFFLOADED,
                              .bytes = ROUND_UP(tensor_bytes(declared), alignment)};
    }
    for (int i = 0; i < code->op_count; i++) {
        operand operands[OPERAND_LIMIT];
        const int count = op_operands(&code->ops[i], operands);
        for (int n = 0; n < count; n++) {
            tenant *used = &tenants[operands[n].view->tensor];
            used->first_op = MIN(used->first_op, i);
            used->last_op = MAX(used->last_op, i);
        }
    }
}

/* Persistent tensors go first, so that they split no gap; then the largest. */
static int compare_for_placing(const void *left, const void *right)
{
    const tenant *a = left, *b = right;
    if ((a->last_op == INT_MAX) != (b->last_op == INT_MAX))
        return a->last_op == INT_MAX ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->tensor - b->tensor;
}

/* The lowest offset in `block` that is free throughout the newcomer's life. `placed` is sorted by
 * offset. */
static size_t first_fit(const tenant *const *placed, int count, int block, const tenant *newcomer)
{
    size_t offset = 0;
    for (int i = 0; i < count && placed[i]->place.offset < offset + newcomer->bytes; i++) {
        const tenant *other = placed[i];
        if (other->place.block == block && other->first_op <= newcomer->last_op &&
            newcomer->first_op <= other->last_op)
            offset = MAX(offset, other->place.offset + other->bytes);
    }
    return offset;
}

static tensor_place find_place(placement *self, size_t block_limit, const tenant *const *placed,
                               int count, const tenant *newcomer)
{
    for (int block = 0; block < self->block_count; block++) {
        if (self->blocks[block].offloaded != newcomer->offloaded)
            continue;
        const size_t offset = first_fit(placed, count, block, newcomer);
        if (offset + newcomer->bytes <= MAX(block_limit, self->blocks[block].bytes))
            return (tensor_place){block, offset};
    }
    self->blocks[self->block_count].offloaded = newcomer->offloaded;
    return (tensor_place){self->block_count++, 0};
}

status placement_plan(const program *code, size_t alignment, size_t block_limit, placement *out,
                      error *err)
{
    const size_t tensors = (size_t)code->tensor_count;
    *out = (placement){};
    out->places = arena_alloc(&out->pool, tensors, sizeof *out->places);
    out->blocks = arena_alloc(&out->pool, tensors, sizeof *out->blocks);
    tenant *tenants = arena_alloc(&out->pool, tensors, sizeof *tenants);
    const tenant **placed = arena_alloc(&out->pool, tensors, sizeof(const tenant *));
    if (!out->places || !out->blocks || !tenants || !placed)
        return error_memory(err, "planning memory");

    find_lifetimes(code, alignment, tenants);
    qsort(tenants, tensors, sizeof *tenants, compare_for_placing);
    int count = 0;
    for (tenant *next = tenants; next < tenants + tensors; next++) {
        out->places[next->tensor].block = -1;
        if (next->last_op < 0)
            continue;
        next->place = out->places[next->tensor] = find_place(out, block_limit, placed, count, next);
        memory_block *block = &out->blocks[next->place.block];
        block->bytes = MAX(block->bytes, next->place.offset + next->bytes);

        int slot = count++;
        for (; slot > 0 && placed[slot - 1]->place.offset > next->place.offset; slot--)
            placed[slot] = placed[slot - 1];
        placed[slot] = next;
    }
    for (const memory_block *block = out->blocks; block < out->blocks + out->block_count; block++)
        *(block->offloaded ? &out->offloaded_bytes : &out->device_bytes) += block->bytes;
    return OK;
}

void placement_free(placement *self)
{
    arena_free(&self->pool);
    *self = (placement){};
}
