/* The ways in which a device could run a problem: tiers, tile shapes and subgroup sizes. */
#ifndef VULKORA_VULKAN_CANDIDATES_H
#define VULKORA_VULKAN_CANDIDATES_H

#include "vulkan/pipelines.h"
#include "vulkan/problem.h"

/* Most of these become the specialization constants of shaders/common.glsl. */
typedef struct {
    vulkan_tier tier;
    shader_variant variant;
    int subgroup; /* 0: the driver's choice */
    int threads, team_rows, team_cols;
    product_shape fragment, tile;
    int buffers, slab_frags, stage_quads;
    bool decodes;   /* the weight is decoded into scratch memory first, not inside the matmul */
    bool long_sums; /* a second set of sums keeps a deep f32 product accurate */
} candidate;

constexpr int CANDIDATE_LIMIT = 64;

typedef struct {
    char text[128];
} candidate_name;

/* Lists those within the device's limits, the likeliest winner first, and returns how many. */
int candidates_list(const gpu_target *target, const problem *task, candidate out[CANDIDATE_LIMIT]);

/* A candidate of one team and one fragment, for a tier below coopmat2. */
candidate candidate_start(const gpu_target *target, vulkan_tier tier, int subgroup);

/* For people, and for the tuner's cache. */
candidate_name candidate_describe(const candidate *self);

#endif
