#include "ops/program.h"

#include "base/numbers.h"

view program_tensor(program *self, const char *name, tensor_class lifetime, element_type type,
                    row_range rows, int cols)
{
    if (self->tensor_storage.size == 0)
        buffer_append(&self->tensor_storage, &(tensor){.name = "absent"}, sizeof(tensor));
    const tensor added = {name,
                          lifetime,
                          {.tensor = MAX(self->tensor_count, 1),
                           .type = type,
                           .rows = rows.capacity,
                           .cols = cols,
                           .stride = cols,
                           .range = rows}};
    buffer_append(&self->tensor_storage, &added, sizeof added);
    self->tensors = (tensor *)self->tensor_storage.data;
    self->tensor_count = (int)(self->tensor_storage.size / sizeof added);
    return added.whole;
}

int program_weight(program *self, weight_shape shape)
{
    const int index = self->weight_count;
    buffer_append(&self->weight_storage, &shape, sizeof shape);
    self->weights = (weight_shape *)self->weight_storage.data;
    self->weight_count = (int)(self->weight_storage.size / sizeof shape);
    return index;
}

void program_add(program *self, op added)
{
    buffer_append(&self->op_storage, &added, sizeof added);
    self->ops = (op *)self->op_storage.data;
    self->op_count = (int)(self->op_storage.size / sizeof added);
}

void program_resize(program *self, op_range ops, int tokens, int outputs)
{
    for (int i = ops.first; i < ops.end; i++) {
        operand operands[OPERAND_LIMIT];
        const int count = op_operands(&self->ops[i], operands);
        for (int n = 0; n < count; n++) {
            view *resized = operands[n].view;
            if (resized->range.kind == ROWS_FIXED)
                continue;
            const int total = resized->range.kind == ROWS_TOKENS ? tokens : outputs;
            resized->rows = MAX(0, MIN(total - resized->range.first, resized->range.capacity));
        }
    }
}

void program_free(program *self)
{
    buffer_free(&self->tensor_storage);
    buffer_free(&self->weight_storage);
    buffer_free(&self->op_storage);
    *self = (program){};
}
