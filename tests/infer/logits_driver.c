/* logits_driver MODEL ADAPTER OUT TOKEN...: writes each token's logits as raw f32, from the NF4
 * model with the adapter: on the reference, and then with the kernels that serve. */
#include "base/file.h"
#include "kernels/cpu_backend.h"
#include "model/model.h"
#include "reference/reference_backend.h"

#include <stdlib.h>

static error err;

static void must(status st)
{
    if (st != OK) {
        fprintf(stderr, "%s\n", err.message);
        exit(1);
    }
}

int main(int argc, char **argv)
{
    static architecture shape;
    weight_store *weights;
    peft_adapter adapter;
    must(architecture_read(argv[1], &shape, &err));
    must(weight_store_open(&shape, &(store_options){argv[1], .quantize = true}, &weights, &err));
    must(peft_read(argv[2], &adapter, &err));

    const int count = argc - 4;
    const size_t size = (size_t)count * shape.vocabulary;
    int32_t *tokens = arena_alloc(&adapter.pool, count, sizeof *tokens);
    float *logits = arena_alloc(&adapter.pool, 2 * size, sizeof *logits);
    for (int i = 0; i < count; i++)
        tokens[i] = (int32_t)strtol(argv[4 + i], nullptr, 10);
    for (int serving = 0; serving < 2; serving++) {
        backend *device;
        model *net;
        const pass_plan plan = {.pass_rows = count, .head_rows = count, .cache_slots = count};
        must(serving ? cpu_backend_open(&(cpu_options){.mode = CPU_SERVE}, &device, &err)
                     : reference_backend_open(&device, &err));
        must(model_open(&(model_spec){weights, .adapter = &adapter}, &plan, device, &net, &err));
        must(model_write_adapter(net, STATE_VALUES, &adapter, 0, &err));
        must(model_predict(net, tokens, count, 0, count, logits + serving * size, &err));
        model_close(net);
    }
    must(file_write(argv[3], logits, 2 * size * sizeof *logits, &err));
    peft_free(&adapter);
    weight_store_close(weights);
    return 0;
}
