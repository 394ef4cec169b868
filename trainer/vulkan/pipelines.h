/* The embedded SPIR-V, and the pipelines made from it. A device keeps each until it closes. */
#ifndef VULKORA_VULKAN_PIPELINES_H
#define VULKORA_VULKAN_PIPELINES_H

#include "shaders/interface.h"
#include "vulkan/device.h"

/* shaders/shaders.cmake says which kernels have which variants. */
typedef enum {
    VARIANT_PLAIN,
    VARIANT_COOPMAT,
    VARIANT_COOPMAT_BF16,
    VARIANT_COOPMAT2,
    VARIANT_COOPMAT2_BF16,
    VARIANT_REHEARSAL,
} shader_variant;

typedef struct {
    const char *kernel; /* the name of its file in shaders/ */
    shader_variant variant;
    const uint32_t *words;
    size_t bytes;
} shader_binary;

extern const shader_binary shader_binaries[]; /* ends with a zeroed entry */

/* Compared as bytes. */
typedef struct {
    char kernel[24];
    shader_variant variant;
    uint32_t subgroup;                  /* the size to insist on, or 0 */
    uint32_t constants[CONSTANT_COUNT]; /* 0 leaves the kernel's default */
} pipeline_key;

/* nullptr where this build lacks the variant. */
const shader_binary *shader_binary_for(const pipeline_key *key);

/* Compiles the pipeline if it is new. */
status pipeline_find(gpu *device, const pipeline_key *key, VkPipeline *out, error *err);

/* Adds a key to an array of them, unless it is there. */
void pipelines_list(buffer *keys, const pipeline_key *key);
/* Compiles the new ones of such an array, on all threads. One failure stops no other. */
status pipelines_compile(gpu *device, const buffer *keys, error *err);

/* Where the driver tells: appends a line for each pipeline with its registers, spills and shared
 * memory. Returns the spills of all pipelines, summed, or -1 if the driver names none. */
int64_t pipelines_describe(const gpu *device, buffer *out);

/* Changes whenever a kernel does. */
uint64_t shaders_fingerprint(void);

void pipelines_destroy(gpu *device);

#endif
