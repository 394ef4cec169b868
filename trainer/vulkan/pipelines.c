#include "vulkan/pipelines.h"

#include "base/numbers.h"
#include "base/random.h"
#include "base/system.h"

#include <inttypes.h>

typedef struct {
    pipeline_key key;
    VkPipeline handle;
} known_pipeline;

static size_t known_count(const gpu *device)
{
    return device->pipelines.size / sizeof(known_pipeline);
}

static const known_pipeline *known_at(const gpu *device, size_t index)
{
    return (const known_pipeline *)device->pipelines.data + index;
}

static VkResult create_pipeline(gpu *device, const pipeline_key *key, VkShaderModule module,
                                VkPipeline *out)
{
    VkSpecializationMapEntry entries[CONSTANT_COUNT];
    VkSpecializationInfo constants = {0, entries, sizeof key->constants, key->constants};
    for (uint32_t id = 0; id < CONSTANT_COUNT; id++)
        if (key->constants[id] != 0)
            entries[constants.mapEntryCount++] = (VkSpecializationMapEntry){id, 4 * id, 4};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT subgroup = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = key->subgroup};
    const VkComputePipelineCreateInfo request = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = device->traits.has_statistics ? VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR : 0,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = key->subgroup && device->traits.pins_subgroups ? &subgroup : nullptr,
                  .flags = key->subgroup
                               ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT
                               : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = device->pipeline_layout};
    return vkCreateComputePipelines(device->handle, VK_NULL_HANDLE, 1, &request, nullptr, out);
}

const shader_binary *shader_binary_for(const pipeline_key *key)
{
    for (const shader_binary *binary = shader_binaries; binary->kernel; binary++)
        if (binary->variant == key->variant && strcmp(binary->kernel, key->kernel) == 0)
            return binary;
    return nullptr;
}

static status compile(gpu *device, const pipeline_key *key, VkPipeline *out, error *err)
{
    const shader_binary *binary = shader_binary_for(key);
    if (!binary)
        return error_set(err, ERR_INTERNAL, "this build lacks variant %d of the kernel %s",
                         (int)key->variant, key->kernel);
    const VkShaderModuleCreateInfo source = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = binary->bytes, .pCode = binary->words};
    VkShaderModule module;
    VkResult result = vkCreateShaderModule(device->handle, &source, nullptr, &module);
    if (result == VK_SUCCESS) {
        result = create_pipeline(device, key, module, out);
        vkDestroyShaderModule(device->handle, module, nullptr);
    }
    return gpu_check(device, result, "compiling a kernel", err);
}

static VkPipeline find_known(const gpu *device, const pipeline_key *key)
{
    for (size_t i = 0; i < known_count(device); i++)
        if (memcmp(&known_at(device, i)->key, key, sizeof *key) == 0)
            return known_at(device, i)->handle;
    return VK_NULL_HANDLE;
}

static status remember(gpu *device, const pipeline_key *key, VkPipeline handle, error *err)
{
    buffer_append(&device->pipelines, &(known_pipeline){*key, handle}, sizeof(known_pipeline));
    if (!device->pipelines.failed)
        return OK;
    vkDestroyPipeline(device->handle, handle, nullptr);
    return error_memory(err, "compiling a kernel");
}

status pipeline_find(gpu *device, const pipeline_key *key, VkPipeline *out, error *err)
{
    if ((*out = find_known(device, key)))
        return OK;
    TRY(compile(device, key, out, err));
    return remember(device, key, *out, err);
}

void pipelines_list(buffer *keys, const pipeline_key *key)
{
    for (size_t at = 0; at < keys->size; at += sizeof *key)
        if (memcmp(keys->data + at, key, sizeof *key) == 0)
            return;
    buffer_append(keys, key, sizeof *key);
}

status pipelines_compile(gpu *device, const buffer *keys, error *err)
{
    status failure = OK;
#pragma omp parallel for schedule(dynamic) num_threads(system_default_threads())
    for (size_t i = 0; i < keys->size / sizeof(pipeline_key); i++) {
        const pipeline_key *key = (const pipeline_key *)keys->data + i;
        VkPipeline handle;
#pragma omp critical(pipelines)
        handle = find_known(device, key);
        if (handle)
            continue;
        error cause;
        status st = compile(device, key, &handle, &cause);
#pragma omp critical(pipelines)
        if (st != OK || (st = remember(device, key, handle, &cause)) != OK) {
            failure = st;
            *err = cause;
        }
    }
    return failure;
}

static bool mentions(const char *name, const char *const words[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(name, words[i]))
            return true;
    return false;
}

static void describe_statistics(const gpu *device, VkPipeline handle, buffer *out, int64_t *spills)
{
    static const char *const spill_words[] = {"Spill", "Scratch", "scratch", "Local Memory"};
    static const char *const use_words[] = {"GPRs", "gprs", "Register", "LDS", "lds", "Shared"};
    const VkPipelineExecutableInfoKHR which = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                               .pipeline = handle};
    VkPipelineExecutableStatisticKHR list[64];
    uint32_t count = COUNT_OF(list);
    for (uint32_t i = 0; i < count; i++)
        list[i] = (VkPipelineExecutableStatisticKHR){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    if (vkGetPipelineExecutableStatisticsKHR(device->handle, &which, &count, list) < 0)
        return;
    for (const VkPipelineExecutableStatisticKHR *next = list; next < list + count; next++) {
        const bool spill = mentions(next->name, spill_words, COUNT_OF(spill_words));
        if (spill || mentions(next->name, use_words, COUNT_OF(use_words)))
            buffer_format(out, ", %s %" PRId64, next->name, next->value.i64);
        if (spill)
            *spills = MAX(*spills, 0) + next->value.i64;
    }
}

int64_t pipelines_describe(const gpu *device, buffer *out)
{
    int64_t spills = -1;
    if (!device->traits.has_statistics)
        return spills;
    for (size_t i = 0; i < known_count(device); i++) {
        const known_pipeline *known = known_at(device, i);
        const uint32_t *constants = known->key.constants;
        buffer_format(out,
                      "%s (variant %d, mode %u, operands %u, %u threads, tile %ux%ux%u, head %u)",
                      known->key.kernel, (int)known->key.variant, constants[ID_MODE],
                      constants[ID_OPERAND], constants[ID_THREADS], constants[ID_TILE_M],
                      constants[ID_TILE_N], constants[ID_TILE_K], constants[ID_HEAD_SIZE]);
        describe_statistics(device, known->handle, out, &spills);
        buffer_append_text(out, "\n");
    }
    return spills;
}

uint64_t shaders_fingerprint(void)
{
    static uint64_t hash;
    if (hash == 0)
        for (const shader_binary *binary = shader_binaries; binary->kernel; binary++)
            hash = hash_bytes(hash, binary->words, binary->bytes);
    return hash;
}

void pipelines_destroy(gpu *device)
{
    for (size_t i = 0; i < known_count(device); i++)
        vkDestroyPipeline(device->handle, known_at(device, i)->handle, nullptr);
    buffer_free(&device->pipelines);
}
