// What every kernel starts with. Define ARGUMENTS as its struct from interface.h first.
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#if defined(COOPMAT) || defined(COOPMAT2)
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#ifdef COOPMAT2
#extension GL_NV_cooperative_matrix2 : require
#endif
#ifdef BF16
#extension GL_EXT_bfloat16 : require
#define matrix_scalar bfloat16_t
#else
#define matrix_scalar float16_t
#endif
// Cooperative matrices bring the Vulkan memory model, where an atomic names its scope.
#define ATOMIC_SCOPE , gl_ScopeQueueFamily, 0, 0
#define SHARED_SCOPE , gl_ScopeWorkgroup, 0, 0
#else
#define ATOMIC_SCOPE
#define SHARED_SCOPE
#endif

#include "interface.h"

layout(local_size_x_id = ID_THREADS) in;
const uint THREADS = gl_WorkGroupSize.x;
#define THREAD gl_LocalInvocationIndex

layout(constant_id = ID_OPERAND) const uint OPERAND = FORMAT_F32; // of activations and gradients
layout(constant_id = ID_MODE) const uint MODE = MODE_FORWARD;
layout(constant_id = ID_WEIGHT_FORMAT) const uint WEIGHT_FORMAT = FORMAT_F32;
layout(constant_id = ID_SCALE_FORMAT) const uint SCALE_FORMAT = FORMAT_F32; // of NF4's scales
layout(constant_id = ID_DROPOUT) const bool DROPOUT = false;
layout(constant_id = ID_HEAD_SIZE) const uint HEAD_SIZE = 16;
// One multiply-add takes FRAG_M x FRAG_K by FRAG_K x FRAG_N.
layout(constant_id = ID_FRAG_M) const uint FRAG_M = 16;
layout(constant_id = ID_FRAG_N) const uint FRAG_N = 16;
layout(constant_id = ID_FRAG_K) const uint FRAG_K = 16;
// A workgroup is a grid of teams; see fragment.glsl.
layout(constant_id = ID_TEAM_ROWS) const uint TEAM_ROWS = 1;
layout(constant_id = ID_TEAM_COLS) const uint TEAM_COLS = 1;
// It makes TILE_M x TILE_N results, from slices that are TILE_K deep.
layout(constant_id = ID_TILE_M) const uint TILE_M = 16;
layout(constant_id = ID_TILE_N) const uint TILE_N = 16;
layout(constant_id = ID_TILE_K) const uint TILE_K = 16;
layout(constant_id = ID_BUFFERS) const uint BUFFERS = 1; // slices in shared memory at once
layout(constant_id = ID_SLAB_FRAGS) const uint SLAB_FRAGS = 1; // see sums.glsl
layout(constant_id = ID_STAGE_QUADS) const uint STAGE_QUADS = 1; // the size of shared memory

const bool FORWARD = MODE == MODE_FORWARD;

layout(push_constant) uniform push_block {
    launch_header header;
    ARGUMENTS args;
};

#define GROUP (header.first_group + gl_WorkGroupID.x)

uint divide_up(uint count, uint unit)
{
    return (count + unit - 1) / unit;
}

#include "tensor.glsl"
