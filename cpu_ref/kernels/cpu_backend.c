#include "kernels/cpu_backend.h"

#include "base/log.h"
#include "base/system.h"
#include "kernels/kernel_set.h"

#include <omp.h>
#include <stdlib.h>

#ifdef KERNELS_X86
#include <xmmintrin.h>
#elifdef KERNELS_ARM
#include <sys/auxv.h>
#endif

typedef struct {
    const char *name;
    const kernel_set *kernels;
} instruction_set;

typedef struct {
    host_backend host;
    const kernel_set *kernels;
    cpu_mode mode;
    bool folds_pairs;
    int threads;
    tiled_weight *weights;
    /* One allocation: the weights' tiles, the shared scratch memory, then each thread's. */
    uint8_t *memory, *shared, *locals;
    size_t memory_bytes;
} cpu_backend;

static int runnable_sets(instruction_set sets[INSTRUCTION_SET_LIMIT])
{
    int count = 0;
#ifdef KERNELS_X86
    /* Every processor with these two has F16C too. */
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"))
        sets[count++] = (instruction_set){"avx512", &kernels_avx512};
    if (avx2)
        sets[count++] = (instruction_set){"avx2", &kernels_avx2};
#elifdef KERNELS_ARM
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        sets[count++] = (instruction_set){"neon", &kernels_neon};
#endif
    sets[count++] = (instruction_set){"portable", &kernels_portable};
    return count;
}

/* AMD's cores have two vector pipes that can add while two others multiply. Intel's have two in all
 * at this width. */
static bool folding_is_faster(void)
{
#ifdef KERNELS_X86
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

int cpu_instruction_sets(const char *names[INSTRUCTION_SET_LIMIT])
{
    instruction_set sets[INSTRUCTION_SET_LIMIT];
    const int count = runnable_sets(sets);
    for (int i = 0; i < count; i++)
        names[i] = sets[i].name;
    return count;
}

static status choose_set(const char *name, instruction_set *out, error *err)
{
    const char *variable = "VULKORA_INSTRUCTION_SET", *wanted = name ? name : getenv(variable);
    instruction_set sets[INSTRUCTION_SET_LIMIT];
    const int count = runnable_sets(sets);
    char known[64] = "";
    for (int i = 0; i < count; i++) {
        *out = sets[i];
        if (!wanted || !*wanted || strcmp(wanted, out->name) == 0)
            return OK;
        const size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", out->name);
    }
    return error_set(err, ERR_INPUT, "%s is \"%s\"; this processor can run: %s",
                     name ? "the instruction set" : variable, wanted, known);
}

/* All that the back end takes beside the tensors. */
static size_t own_bytes(const cpu_backend *self, const program *code)
{
    size_t bytes = 0;
    for (int i = 0; i < code->op_count; i++)
        bytes = MAX(bytes, self->kernels->shared_bytes(&code->ops[i], self->mode));
    bytes = ROUND_UP(bytes, 64) + (size_t)self->threads * LOCAL_BYTES;
    for (int i = 0; i < code->weight_count; i++)
        bytes += tiled_weight_layout(code->weights[i], nullptr).bytes;
    return bytes;
}

static status measure(backend *base, const program *code, memory_use *out, error *err)
{
    TRY(host_measure(code, out, err));
    out->device_bytes += own_bytes((cpu_backend *)base, code);
    return OK;
}

/* The system zeroes a huge page when it is first touched. Threads that tile neighbouring rows would
 * meet at each one, and so all wait for it. */
static void claim_pages(uint8_t *memory, size_t bytes, int threads)
{
#pragma omp parallel for num_threads(threads) schedule(static)
    for (size_t offset = 0; offset < bytes; offset += 2 * MIB)
        memory[offset] = 0;
}

static status prepare(backend *base, const program *code, error *err)
{
    cpu_backend *self = (cpu_backend *)base;
    for (int i = 0; self->mode == CPU_SERVE && i < code->op_count; i++) {
        if (code->ops[i].kind == OP_LINEAR_BACKWARD)
            return error_set(err, ERR_UNSUPPORTED,
                             "the kernels for serving cannot run a backward pass");
    }
    TRY(host_prepare(&self->host, code, err));
    self->memory_bytes = own_bytes(self, code);
    self->memory = pages_alloc(self->memory_bytes);
    self->weights = calloc((size_t)code->weight_count + 1, sizeof *self->weights);
    if (!self->memory || !self->weights)
        return error_set(err, ERR_MEMORY, "cannot allocate %s for the model's weights",
                         format_bytes(self->memory_bytes).text);
    self->shared = self->memory;
    for (int i = 0; i < code->weight_count; i++) {
        self->weights[i] = tiled_weight_layout(code->weights[i], self->shared);
        self->shared += self->weights[i].bytes;
    }
    claim_pages(self->memory, (size_t)(self->shared - self->memory), self->threads);
    self->locals = self->memory + self->memory_bytes - (size_t)self->threads * LOCAL_BYTES;
    return OK;
}

static status load_weight(backend *base, int weight, const weight_matrix *matrix,
                          [[maybe_unused]] error *err)
{
    cpu_backend *self = (cpu_backend *)base;
    for (int i = 0; i < self->weights[weight].run_count; i++) {
        const tiled_run *run = &self->weights[weight].runs[i];
        const weight_matrix source =
            weight_run_at(matrix, &(int){run->first_row + run->blank_rows});
#pragma omp parallel for num_threads(self->threads) schedule(dynamic)
        for (int tile_row = 0; tile_row < DIVIDE_UP(run->rows, TILE); tile_row++)
            self->kernels->tile(&source, tile_row, run);
    }
    return OK;
}

static void run_ops(const cpu_backend *self, int index, task_counts *counts, op_range ops)
{
    worker thread = {
        .host = &self->host,
        .weights = self->weights,
        .mode = self->mode,
        .folds_pairs = self->folds_pairs,
        .threads = self->threads,
        .member = {.counts = counts},
        .local = self->locals + (size_t)index * LOCAL_BYTES,
        .shared = self->shared,
    };
    /* Softmax tails are full of subnormal numbers, which some processors take a hundred cycles
     * over. Count them as zero, for this run only. */
#ifdef KERNELS_X86
    const unsigned flush_to_zero = 0x8040, saved = _mm_getcsr();
    _mm_setcsr(saved | flush_to_zero);
#elifdef KERNELS_ARM
    uint64_t flush_to_zero = 1 << 24, saved;
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved));
    __asm__ volatile("msr fpcr, %0" : : "r"(saved | flush_to_zero) : "memory");
#endif
    const op *list = self->host.code->ops;
    for (int i = ops.first; i < ops.end; i++) {
        if (op_rows(&list[i]) > 0)
            self->kernels->run(&thread, &list[i]);
    }
#ifdef KERNELS_X86
    _mm_setcsr(saved);
#elifdef KERNELS_ARM
    __asm__ volatile("msr fpcr, %0" : : "r"(saved) : "memory");
#endif
}

static status run(backend *base, op_range ops, [[maybe_unused]] error *err)
{
    const cpu_backend *self = (cpu_backend *)base;
    task_counts counts = {};
    if (self->threads == 1) { /* OpenMP would allocate a team of one for each run */
        run_ops(self, 0, &counts, ops);
        return OK;
    }
#pragma omp parallel num_threads(self->threads)
    run_ops(self, omp_get_thread_num(), &counts, ops);
    return OK;
}

static void close_backend(backend *base)
{
    cpu_backend *self = (cpu_backend *)base;
    host_release(&self->host);
    pages_free(self->memory, self->memory_bytes);
    free(self->weights);
    free(self);
}

static const backend_calls calls = {
    .measure = measure,
    .prepare = prepare,
    .load_weight = load_weight,
    .write = host_write,
    .read = host_read,
    .run = run,
    .submit = host_submit,
    .wait = host_wait,
    .profile = host_profile,
    .close = close_backend,
};

status cpu_backend_open(const cpu_options *options, backend **out, error *err)
{
    *out = nullptr;
    instruction_set set;
    TRY(choose_set(options->instruction_set, &set, err));
    cpu_backend *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening the CPU back end");
    self->kernels = set.kernels;
    self->mode = options->mode;
    self->folds_pairs = options->folding == FOLD_WHERE_FASTER ? folding_is_faster()
                                                              : options->folding == FOLD_ALWAYS;
    self->threads = options->threads > 0 ? options->threads : system_default_threads();

    backend *base = &self->host.base;
    base->calls = &calls;
    base->policy = (precision_policy){TYPE_F32, TYPE_F32, TYPE_F32,
                                      self->mode == CPU_SERVE ? TYPE_F16 : TYPE_F32};
    base->limits = (backend_limits){
        .memory_bytes = system_available_bytes(),
        .tensor_bytes = SIZE_MAX,
        .logits_bytes = 64 * MIB,
        .pass_rows = 512,
        /* A stash takes time by the width, and the products by its square. */
        .stash_width = self->mode == CPU_TRAIN_MIXED ? 1024 : 0,
    };
    static const char *const precisions[] = {
        [CPU_TRAIN_MIXED] = "mixed precision", [CPU_TRAIN_F32] = "f32", [CPU_SERVE] = "8-bit"};
    snprintf(base->description, sizeof base->description, "CPU, %d thread%s, %s kernels, %s",
             self->threads, self->threads == 1 ? "" : "s", set.name, precisions[self->mode]);
    *out = base;
    return OK;
}
