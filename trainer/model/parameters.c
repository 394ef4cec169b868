#include "model/parameters.h"

#include "base/numbers.h"
#include "base/random.h"

#include <math.h>
#include <stdlib.h>

constexpr int BANK_COLS = 1024;

static view persistent(graph *g, const char *name, int rows, int cols)
{
    return program_tensor(&g->code, name, TENSOR_PERSISTENT, g->code.policy.precise,
                          fixed_rows(rows), cols);
}

/* Fills in all of a matmul's lora_group but its views. Modules of lower rank are padded. */
static void describe_lora(graph *g, int layer, matmul_kind kind, double dropout)
{
    matmul_tensors *matmul = &g->layers[layer].matmuls[kind];
    lora_group *lora = &matmul->lora;
    lora->dropout_threshold = (uint32_t)(dropout * 0x1p32);
    int first_col = 0;
    for (projection p = matmul_projections[kind].first; p < matmul_projections[kind].end; p++) {
        const peft_module *module = g->adapter.modules[layer][p];
        const int cols = ROUND_UP(projection_size(g->shape, layer, p).out, WIDTH_UNIT);
        if (module) {
            const uint32_t key = (uint32_t)hash_combine((uint64_t)layer * PROJECTION_COUNT, p);
            matmul->adapted[lora->count] = p;
            lora->parts[lora->count++] = (lora_part){first_col, cols, (float)module->scale, key};
            lora->rank = MAX(lora->rank, ROUND_UP((int)module->rank, WIDTH_UNIT));
        }
        first_col += cols;
    }
}

static void declare_layer(graph *g, const model_spec *spec, int layer)
{
    const layer_spec *shape = &g->shape->layers[layer];
    layer_tensors *tensors = &g->layers[layer];
    tensors->attention_norm = persistent(g, "gain", 1, g->shape->hidden);
    tensors->mlp_norm = persistent(g, "gain", 1, g->shape->hidden);
    if (shape->qk_norm)
        tensors->qk_gains = persistent(g, "gain", 2, shape->heads.size);
    for (matmul_kind kind = 0; kind < MATMUL_COUNT; kind++) {
        const weight_shape weight = store_matmul_shape(spec->weights, layer, kind);
        tensors->matmuls[kind].weight = program_weight(&g->code, weight);
        if (shape->biased[kind])
            tensors->matmuls[kind].bias = persistent(g, "bias", 1, weight.rows);
        describe_lora(g, layer, kind, spec->dropout);
    }
    if (g->plan.cache_slots > 0) {
        const row_range slots = fixed_rows(ROUND_UP(g->plan.cache_slots, 64));
        const int cols = shape->heads.kv_heads * shape->heads.size;
        const element_type type = g->code.policy.cache;
        tensors->key_cache = program_tensor(&g->code, "keys", TENSOR_PERSISTENT, type, slots, cols);
        tensors->value_cache =
            program_tensor(&g->code, "values", TENSOR_PERSISTENT, type, slots, cols);
    }
}

/* Matmuls are numbered through the layers, as graph.lowest_adapter is. */
static matmul_tensors *matmul_at(const graph *g, int index)
{
    return (matmul_tensors *)&g->layers[index / MATMUL_COUNT].matmuls[index % MATMUL_COUNT];
}

static int input_width(const graph *g, int index)
{
    return matmul_size(g->shape, index / MATMUL_COUNT, index % MATMUL_COUNT).in;
}

static size_t lora_elements(const graph *g, int index)
{
    const lora_group *lora = &matmul_at(g, index)->lora;
    return (size_t)lora->rank *
           ((size_t)lora->count * input_width(g, index) + lora_first_b_row(lora, lora->count));
}

/* Declares a bank for the adapters of the matmuls [first, end). */
static void declare_bank(graph *g, int first, int end, size_t elements, int states)
{
    static const char *const names[STATE_COUNT] = {"adapters", "gradients", "moments", "moments"};
    parameter_bank *bank = &g->banks[g->bank_count];
    for (int state = 0; state < states; state++)
        bank->states[state] =
            persistent(g, names[state], (int)DIVIDE_UP(elements, BANK_COLS), BANK_COLS);
    size_t offset = 0;
    for (int index = first; index < end; index++) {
        matmul_tensors *matmul = matmul_at(g, index);
        lora_group *lora = &matmul->lora;
        if (lora->count == 0)
            continue;
        const view values = bank->states[STATE_VALUES];
        matmul->bank = g->bank_count;
        lora->a = view_carve(values, offset, lora->count * lora->rank, input_width(g, index));
        lora->b = view_carve(values, offset + view_extent(lora->a),
                             lora_first_b_row(lora, lora->count), lora->rank);
        offset += lora_elements(g, index);
        g->lowest_adapter = MIN(g->lowest_adapter, index);
    }
    g->bank_count++;
}

static int head_layer(const graph *g)
{
    return g->plan.small_head ? SERVING_HEAD_LAYER : HEAD_LAYER;
}

void parameters_declare(graph *g, const model_spec *spec, size_t tensor_bytes)
{
    for (int layer = g->first_layer; layer < g->end_layer; layer++)
        declare_layer(g, spec, layer);
    if (graph_has_head(g)) {
        g->final_norm = persistent(g, "gain", 1, g->shape->hidden);
        g->head = program_weight(&g->code, store_matmul_shape(spec->weights, head_layer(g), 0));
    }

    const int states = g->plan.cache_slots > 0 || g->plan.one_layer ? STATE_VALUES + 1
                       : spec->moments                              ? STATE_COUNT
                                                                    : STATE_GRADIENT + 1;
    const size_t limit =
        MIN(tensor_bytes, GIB) / element_bytes(g->code.policy.precise) / BANK_COLS * BANK_COLS;
    const int matmuls = g->shape->layer_count * MATMUL_COUNT;
    g->lowest_adapter = matmuls;
    for (int first = 0, end = 0; first < matmuls; first = end) {
        size_t elements = 0;
        while (end < matmuls && (elements == 0 || elements + lora_elements(g, end) <= limit))
            elements += lora_elements(g, end++);
        if (elements > 0)
            declare_bank(g, first, end, elements, states);
    }
}

/* Fills the first columns of a one-row view from the store. */
static status load_vector(const weight_store *weights, backend *device, tensor_id id, view to,
                          error *err)
{
    if (!view_present(to))
        return OK;
    float *values = calloc((size_t)to.cols, sizeof *values);
    if (!values)
        return error_memory(err, "loading weights");
    status st = store_read_vector(weights, id, values, err);
    if (st == OK)
        st = backend_write_floats(device, to, values, err);
    free(values);
    return st;
}

static status load_layer(const graph *g, const weight_store *weights, backend *device, int layer,
                         error *err)
{
    const layer_tensors *tensors = &g->layers[layer];
    const struct {
        other_module module;
        view to;
    } gains[] = {{MODULE_ATTENTION_NORM, tensors->attention_norm},
                 {MODULE_MLP_NORM, tensors->mlp_norm},
                 {MODULE_Q_NORM, view_rows(tensors->qk_gains, 0, 1)},
                 {MODULE_K_NORM, view_rows(tensors->qk_gains, 1, 1)}};
    for (size_t i = 0; i < COUNT_OF(gains); i++)
        TRY(load_vector(weights, device, (tensor_id){layer, gains[i].module, false}, gains[i].to,
                        err));

    for (matmul_kind kind = 0; kind < MATMUL_COUNT; kind++) {
        const matmul_tensors *matmul = &tensors->matmuls[kind];
        TRY(store_load_matmul(weights, layer, kind, device, matmul->weight, err));
        int first_col = 0;
        for (projection p = matmul_projections[kind].first; p < matmul_projections[kind].end; p++) {
            const int cols = ROUND_UP(projection_size(g->shape, layer, p).out, WIDTH_UNIT);
            TRY(load_vector(weights, device, (tensor_id){layer, p, true},
                            view_columns(matmul->bias, first_col, cols), err));
            first_col += cols;
        }
    }
    return OK;
}

status parameters_load_frozen(const graph *g, const weight_store *weights, backend *device,
                              error *err)
{
    /* The head first: it is the largest, so its passing copy adds least to the peak of memory. */
    if (graph_has_head(g))
        TRY(store_load_matmul(weights, head_layer(g), 0, device, g->head, err));
    for (int layer = g->first_layer; layer < g->end_layer; layer++)
        TRY(load_layer(g, weights, device, layer, err));
    return load_vector(weights, device, (tensor_id){NO_LAYER, MODULE_FINAL_NORM, false},
                       g->final_norm, err);
}

/* Copies a module between its own dense arrays and its padded place in a host copy of a bank. */
static void copy_module(const lora_group *lora, int part, const peft_module *module, float *bank,
                        bool into_bank)
{
    const view places[2] = {view_rows(lora->a, part * lora->rank, (int)module->rank),
                            view_rows(lora->b, lora_first_b_row(lora, part), (int)module->out)};
    float *const arrays[2] = {(float *)module->a, (float *)module->b};
    const size_t widths[2] = {module->in, module->rank};
    for (int i = 0; i < 2; i++) {
        for (size_t row = 0; row < (size_t)places[i].rows; row++) {
            float *padded = bank + places[i].offset + row * places[i].stride;
            float *dense = arrays[i] + row * widths[i];
            memcpy(into_bank ? padded : dense, into_bank ? dense : padded,
                   widths[i] * sizeof *dense);
        }
    }
}

/* As in PEFT: A is uniform within 1 / sqrt(in), and B is zero. */
static void initialize_module(const lora_group *lora, int part, const peft_module *module,
                              uint64_t seed, float *bank)
{
    random_stream random = {.seed = hash_bytes(seed, module->path, strlen(module->path))};
    const view a = view_rows(lora->a, part * lora->rank, (int)module->rank);
    const double bound = 1 / sqrt((double)module->in);
    for (size_t row = 0; row < module->rank; row++)
        for (size_t col = 0; col < module->in; col++)
            bank[a.offset + row * a.stride + col] =
                (float)((2 * random_uniform(&random) - 1) * bound);
}

typedef struct {
    const graph *g;
    backend *device;
    adapter_state state;
    bool writes;
    uint64_t seed;
    adapter_map map;
} transfer;

static status transfer_bank(const transfer *t, int bank, float *values, error *err)
{
    const view whole = t->g->banks[bank].states[t->state];
    if (!t->writes)
        TRY(backend_read_floats(t->device, whole, values, err));
    for (int index = 0; index < t->g->shape->layer_count * MATMUL_COUNT; index++) {
        const matmul_tensors *matmul = matmul_at(t->g, index);
        for (int part = 0; matmul->bank == bank && part < matmul->lora.count; part++) {
            const int layer = index / MATMUL_COUNT;
            const peft_module *own = t->g->adapter.modules[layer][matmul->adapted[part]];
            const peft_module *module = t->map.modules[layer][matmul->adapted[part]];
            if (!module || module->rank != own->rank)
                return error_set(err, ERR_INPUT, "the adapter lacks %s at rank %zu", own->path,
                                 own->rank);
            if (module->a)
                copy_module(&matmul->lora, part, module, values, t->writes);
            else
                initialize_module(&matmul->lora, part, module, t->seed, values);
        }
    }
    return t->writes ? backend_write_floats(t->device, whole, values, err) : OK;
}

static status transfer_adapter(transfer *t, const peft_adapter *adapter, error *err)
{
    TRY(adapter_bind(t->g->shape, adapter, &t->map, err));
    for (int bank = 0; bank < t->g->bank_count; bank++) {
        float *values = calloc(view_extent(t->g->banks[bank].states[t->state]) + 1, sizeof *values);
        if (!values)
            return error_memory(err, "copying the adapter");
        const status st = transfer_bank(t, bank, values, err);
        free(values);
        TRY(st);
    }
    return OK;
}

status parameters_write_adapter(const graph *g, backend *device, adapter_state state,
                                const peft_adapter *adapter, uint64_t seed, error *err)
{
    transfer t = {.g = g, .device = device, .state = state, .writes = true, .seed = seed};
    return transfer_adapter(&t, adapter, err);
}

status parameters_read_adapter(const graph *g, backend *device, adapter_state state,
                               const peft_adapter *like, peft_adapter *out, error *err)
{
    *out = *like;
    out->pool = (arena){};
    peft_module *modules = arena_alloc(&out->pool, like->module_count, sizeof *modules);
    out->modules = modules;
    bool allocated = modules != nullptr;
    for (size_t i = 0; allocated && i < like->module_count; i++) {
        modules[i] = like->modules[i];
        modules[i].a = arena_alloc(&out->pool, modules[i].rank * modules[i].in, sizeof(float));
        modules[i].b = arena_alloc(&out->pool, modules[i].out * modules[i].rank, sizeof(float));
        allocated = modules[i].a && modules[i].b;
    }
    transfer t = {.g = g, .device = device, .state = state};
    const status st =
        allocated ? transfer_adapter(&t, out, err) : error_memory(err, "copying the adapter");
    if (st != OK)
        peft_free(out);
    return st;
}
