/* What the back end sees of the kernels, which are compiled once for each instruction set. */
#ifndef VULKORA_KERNELS_KERNEL_SET_H
#define VULKORA_KERNELS_KERNEL_SET_H

#include "kernels/cpu_backend.h"
#include "kernels/team.h"
#include "kernels/tiled_weight.h"
#include "ops/host_backend.h"

constexpr int LOCAL_BYTES = 768 << 10; /* each thread's scratch memory */

/* One thread during a run. */
typedef struct {
    const host_backend *host;
    const tiled_weight *weights;
    cpu_mode mode;
    bool folds_pairs;
    int threads;
    team_member member;
    void *local;  /* LOCAL_BYTES of its own, aligned to 64 */
    void *shared; /* the team's scratch memory for the running op, aligned to 64 */
} worker;

typedef struct {
    /* The shared scratch memory that the op needs, for its largest pass. */
    size_t (*shared_bytes)(const op *self, cpu_mode mode);
    /* Fills one row of tiles, from a matrix that is the run alone. */
    void (*tile)(const weight_matrix *source, int tile_row, const tiled_run *out);
    /* Every thread of the team calls this. */
    void (*run)(worker *self, const op *running);
} kernel_set;

extern const kernel_set kernels_portable, kernels_avx2, kernels_avx512, kernels_neon;

#endif
