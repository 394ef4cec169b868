/* Stands in where the Vulkan back end is not built: there are no devices. */
#include "vulkan/vulkan_backend.h"
int vulkan_list_devices(vulkan_device_info out[VULKAN_DEVICE_LIMIT])
{
    return 0;
}
const char *vulkan_device_type_name(vulkan_device_type type)
{
    return "";
}
const char *vulkan_tier_name(vulkan_tier tier)
{
    return "";
}
status vulkan_backend_open(const vulkan_options *options, backend **out, error *err)
{
    return ERR_INTERNAL;
}
vulkan_counters vulkan_read_counters(const backend *self)
{
    return (vulkan_counters){0};
}
status vulkan_count_ops(backend *self, const program *code, op_range ops, vulkan_counters *out,
                        error *err)
{
    return ERR_INTERNAL;
}
status vulkan_measure_peaks(backend *self, vulkan_peaks *out, error *err)
{
    return ERR_INTERNAL;
}
void vulkan_describe_kernels(const backend *self, buffer *out)
{
}
