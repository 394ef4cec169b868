#include "vulkan/matrix_units.h"

#include "base/numbers.h"

#ifdef VULKORA_COOPMAT

static void query_features(const gpu_traits *self, void *features)
{
    VkPhysicalDeviceFeatures2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = features};
    vkGetPhysicalDeviceFeatures2(self->handle, &all);
}

/* Where to note a shape with these types, or nullptr if no kernel uses them. */
static matrix_shapes *shapes_for(gpu_traits *self, VkComponentTypeKHR a, VkComponentTypeKHR b,
                                 VkComponentTypeKHR c, VkComponentTypeKHR result)
{
    if (a != b || c != VK_COMPONENT_TYPE_FLOAT32_KHR || result != c)
        return nullptr;
#ifdef VULKORA_BF16
    if (a == VK_COMPONENT_TYPE_BFLOAT16_KHR)
        return &self->bf16;
#endif
    return a == VK_COMPONENT_TYPE_FLOAT16_KHR ? &self->f16 : nullptr;
}

static bool has_coopmat_features(const gpu_traits *self)
{
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
    VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                            .pNext = &matrices};
    VkPhysicalDeviceVulkan11Features v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                            .pNext = &v12};
    query_features(self, &v11);
    return matrices.cooperativeMatrix && v12.shaderFloat16 && v12.vulkanMemoryModel &&
           v12.vulkanMemoryModelDeviceScope && v11.storageBuffer16BitAccess && self->full_subgroups;
}

/* Takes the largest shape whose sides are 8 or 16, which every tile is a multiple of. */
static void read_fragments(VkInstance instance, gpu_traits *self)
{
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR query =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR list[256];
    uint32_t count = COUNT_OF(list);
    for (uint32_t i = 0; i < count; i++)
        list[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!query || query(self->handle, &count, list) < 0)
        return;
    for (const VkCooperativeMatrixPropertiesKHR *p = list; p < list + count; p++) {
        matrix_shapes *shapes = shapes_for(self, p->AType, p->BType, p->CType, p->ResultType);
        const product_shape next = {(int)p->MSize, (int)p->NSize, (int)p->KSize};
        if (!shapes || p->scope != VK_SCOPE_SUBGROUP_KHR ||
            (next.m | next.n | next.k) & ~(8 | 16) || MAX(next.m, MAX(next.n, next.k)) > 16)
            continue;
        const product_shape best = shapes->fragment;
        if (next.m * next.n * next.k > best.m * best.n * best.k)
            shapes->fragment = next;
    }
    self->info.tiers[VULKAN_TIER_COOPMAT] = self->f16.fragment.m > 0;
}

#endif
#ifdef VULKORA_COOPMAT2

static void read_block_units(VkInstance instance, gpu_traits *self)
{
    const PFN_vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV query =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV)
            vkGetInstanceProcAddr(
                instance, "vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV");
    VkCooperativeMatrixFlexibleDimensionsPropertiesNV list[256];
    uint32_t count = COUNT_OF(list);
    for (uint32_t i = 0; i < count; i++)
        list[i] = (VkCooperativeMatrixFlexibleDimensionsPropertiesNV){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_FLEXIBLE_DIMENSIONS_PROPERTIES_NV};
    if (!query || query(self->handle, &count, list) < 0)
        return;
    for (const VkCooperativeMatrixFlexibleDimensionsPropertiesNV *p = list; p < list + count; p++) {
        matrix_shapes *shapes = shapes_for(self, p->AType, p->BType, p->CType, p->ResultType);
        if (shapes && p->scope == VK_SCOPE_WORKGROUP_KHR &&
            (p->workgroupInvocations == 128 || p->workgroupInvocations == 256))
            shapes->block_units[p->workgroupInvocations / 256] =
                (product_shape){(int)p->MGranularity, (int)p->NGranularity, (int)p->KGranularity};
    }
}

/* Mesa names the extension without having workgroup scope, so the features decide. */
static void read_blocks(VkInstance instance, gpu_traits *self)
{
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV has = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV};
    query_features(self, &has);
    VkPhysicalDeviceCooperativeMatrix2PropertiesNV limits = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_PROPERTIES_NV};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &limits};
    vkGetPhysicalDeviceProperties2(self->handle, &all);
    self->block_dimension_limit = (int)limits.cooperativeMatrixFlexibleDimensionsMaxDimension;

    self->can_rehearse = has.cooperativeMatrixFlexibleDimensions &&
                         has.cooperativeMatrixReductions && has.cooperativeMatrixConversions &&
                         has.cooperativeMatrixPerElementOperations;
    if (self->can_rehearse && has.cooperativeMatrixWorkgroupScope &&
        has.cooperativeMatrixTensorAddressing)
        read_block_units(instance, self);
    self->info.tiers[VULKAN_TIER_COOPMAT2] =
        self->f16.block_units[0].m > 0 && self->f16.block_units[1].m > 0;
}

#endif

void matrix_units_read(VkInstance instance, const VkExtensionProperties *extensions, uint32_t count,
                       gpu_traits *self)
{
    (void)instance, (void)extensions, (void)count, (void)self;
#ifdef VULKORA_COOPMAT
    /* With vectors wider than its default, lavapipe crashes while compiling matrices. */
    const bool crashes = self->driver == VK_DRIVER_ID_MESA_LLVMPIPE && self->subgroup > 8;
    if (!crashes && extension_listed(extensions, count, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) &&
        has_coopmat_features(self))
        read_fragments(instance, self);
#endif
#ifdef VULKORA_COOPMAT2
    if (self->info.tiers[VULKAN_TIER_COOPMAT] && self->api_version >= VK_API_VERSION_1_3 &&
        extension_listed(extensions, count, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME))
        read_blocks(instance, self);
#endif
#ifdef VULKORA_BF16
    VkPhysicalDeviceShaderBfloat16FeaturesKHR bf16 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
    if (extension_listed(extensions, count, VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME))
        query_features(self, &bf16);
    self->info.bf16 = self->info.tiers[VULKAN_TIER_COOPMAT] && bf16.shaderBFloat16Type &&
                      bf16.shaderBFloat16CooperativeMatrix && self->bf16.fragment.m > 0;
#endif
}

#define CHAIN(features) ((features).pNext = (void *)request.pNext, request.pNext = &(features))

VkResult matrix_units_create_device(const gpu_traits *self, VkDeviceCreateInfo request,
                                    const char **extensions, VkDevice *out)
{
    (void)extensions;
#ifdef VULKORA_COOPMAT
    VkPhysicalDeviceVulkan11Features v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                            .storageBuffer16BitAccess = true};
    VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                            .shaderFloat16 = true, .vulkanMemoryModel = true,
                                            .vulkanMemoryModelDeviceScope = true};
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
        .cooperativeMatrix = true};
    if (self->info.tiers[VULKAN_TIER_COOPMAT]) {
        extensions[request.enabledExtensionCount++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
        CHAIN(v11), CHAIN(v12), CHAIN(matrices);
    }
#endif
#ifdef VULKORA_COOPMAT2
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV blocks = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV,
        .cooperativeMatrixWorkgroupScope = self->info.tiers[VULKAN_TIER_COOPMAT2],
        .cooperativeMatrixTensorAddressing = self->info.tiers[VULKAN_TIER_COOPMAT2],
        .cooperativeMatrixFlexibleDimensions = true,
        .cooperativeMatrixReductions = true,
        .cooperativeMatrixConversions = true,
        .cooperativeMatrixPerElementOperations = true};
    VkPhysicalDeviceMaintenance4Features local_size_ids = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES, .maintenance4 = true};
    if (self->can_rehearse) {
        extensions[request.enabledExtensionCount++] = VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME;
        CHAIN(blocks), CHAIN(local_size_ids);
    }
#endif
#ifdef VULKORA_BF16
    VkPhysicalDeviceShaderBfloat16FeaturesKHR bf16 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR, .shaderBFloat16Type = true,
        .shaderBFloat16CooperativeMatrix = true};
    if (self->info.bf16) {
        extensions[request.enabledExtensionCount++] = VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME;
        CHAIN(bf16);
    }
#endif
    return vkCreateDevice(self->handle, &request, nullptr, out);
}
