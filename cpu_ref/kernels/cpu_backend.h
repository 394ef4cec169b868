/* The fast CPU back end. docs/cpu.md describes its kernels. */
#ifndef VULKORA_KERNELS_CPU_BACKEND_H
#define VULKORA_KERNELS_CPU_BACKEND_H

#include "ops/backend.h"

typedef enum {
    CPU_TRAIN_MIXED, /* 16-bit integer matmuls: within 1e-2 of the reference */
    CPU_TRAIN_F32,   /* within 1e-4 */
    /* 8-bit inputs for quantized weights, f32 for others, and an f16 cache. Forward ops only:
     * prepare refuses a program with a backward op. */
    CPU_SERVE,
} cpu_mode;

/* Whether the AVX-512 kernels trade half of their 16-bit multiplications for additions. The results
 * are the same either way. */
typedef enum {
    FOLD_WHERE_FASTER,
    FOLD_ALWAYS,
    FOLD_NEVER,
} cpu_folding;

/* Zeroed options are the defaults. */
typedef struct {
    cpu_mode mode;
    int threads; /* 0: system_default_threads() */
    /* One of cpu_instruction_sets(). nullptr: the one that the environment variable
     * VULKORA_INSTRUCTION_SET names or, without it, the best. */
    const char *instruction_set;
    cpu_folding folding;
} cpu_options;

/* Refuses an instruction set that is unknown, or that this machine cannot run. */
status cpu_backend_open(const cpu_options *options, backend **out, error *err);

constexpr int INSTRUCTION_SET_LIMIT = 3;

/* Lists those of "avx512", "avx2", "neon" and "portable" that this machine can run, best first, and
 * returns how many. The names are literals. */
int cpu_instruction_sets(const char *names[INSTRUCTION_SET_LIMIT]);

#endif
