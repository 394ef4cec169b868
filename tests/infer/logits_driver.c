/* logits_driver MODEL ADAPTER OUT TOKEN...: writes each token's logits as raw f32, from the
 * model with the adapter ("-" for none): on the reference, and then with the kernels that serve.
 * A folder's 16-bit weights become NF4, unless the variable AS_STORED is set. */
#include "base/file.h"
#include "kernels/cpu_backend.h"
#include "model/model.h"
#include "reference/reference_backend.h"

#include <stdlib.h>
#include <string.h>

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
    peft_adapter adapter = {};
    static model_source source;
    must(model_source_open(argv[1], nullptr, &source, &shape, &err));
    must(weight_store_open(
        &shape,
        &(store_options){&source, .rounding = getenv("AS_STORED") ? BASE_AS_STORED : BASE_NF4},
        &weights, &err));
    const bool adapted = strcmp(argv[2], "-") != 0;
    if (adapted)
        must(adapter_read(argv[2], &shape, &adapter, &err));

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
        must(model_open(&(model_spec){weights, .adapter = adapted ? &adapter : nullptr}, &plan,
                        device, &net, &err));
        if (adapted)
            must(model_write_adapter(net, STATE_VALUES, &adapter, 0, &err));
        must(model_predict(net, tokens, count, 0, count, logits + serving * size, &err));
        model_close(net);
    }
    must(file_write(argv[3], logits, 2 * size * sizeof *logits, &err));
    peft_free(&adapter);
    weight_store_close(weights);
    model_source_close(&source);
    return 0;
}
