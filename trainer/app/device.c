#include "app/device.h"

#include "base/numbers.h"
#include "base/system.h"
#include "kernels/cpu_backend.h"
#include "reference/reference_backend.h"

#include <stdlib.h>
#include <strings.h>

static bool same(const char *a, const char *b)
{
    return strcasecmp(a, b) == 0;
}

static const char *find_instruction_set(const char *name)
{
    const char *sets[INSTRUCTION_SET_LIMIT];
    for (int i = cpu_instruction_sets(sets); i-- > 0;)
        if (same(sets[i], name))
            return sets[i];
    return nullptr;
}

static status refuse_tier(const char *tier, const char *device, error *err)
{
    return error_set(err, ERR_DEVICE,
                     "kernel_tier: %s has no tier \"%.100s\"; `vulkora devices` lists each "
                     "device's tiers",
                     device, tier);
}

static status choose_host(const train_config *config, device_kind kind, device_choice *out,
                          error *err)
{
    out->kind = kind;
    if (config->precision == CONFIG_BF16)
        return error_set(err, ERR_DEVICE,
                         "precision: bf16 is for a GPU's matrix units; use precision: mixed");
    if (same(config->kernel_tier, "auto"))
        return OK;
    out->instruction_set = kind == DEVICE_CPU ? find_instruction_set(config->kernel_tier) : nullptr;
    return out->instruction_set
               ? OK
               : refuse_tier(config->kernel_tier, kind == DEVICE_CPU ? "the CPU" : "the reference",
                             err);
}

static status choose_vulkan(const train_config *config, const vulkan_device_info *devices,
                            int count, long index, device_choice *out, error *err)
{
    if (count == 0)
        return error_set(err, ERR_DEVICE,
                         "device: %s was asked for, and no Vulkan 1.2 device was found; install "
                         "your GPU's Vulkan driver, or use --device cpu",
                         config->device);
    if (index >= count)
        return error_set(err, ERR_DEVICE,
                         "device: %s does not exist; `vulkora devices` lists vulkan:0 to vulkan:%d",
                         config->device, count - 1);
    out->kind = DEVICE_VULKAN;
    out->index = (int)index;
    out->is_gpu = devices[index].type != VULKAN_SOFTWARE;
    for (out->tier = VULKAN_TIER_AUTO; out->tier < VULKAN_TIER_COUNT; out->tier++)
        if (same(config->kernel_tier, vulkan_tier_name(out->tier)) &&
            (out->tier == VULKAN_TIER_AUTO || devices[index].tiers[out->tier]))
            return OK;
    return refuse_tier(config->kernel_tier, devices[index].name, err);
}

/* N of "vulkan:N", 0 for "vulkan", and -1 for anything else. */
static long vulkan_index(const char *name)
{
    static const char prefix[] = "vulkan:";
    if (strncasecmp(name, prefix, strlen(prefix)) != 0)
        return same(name, "vulkan") ? 0 : -1;
    const char *digits = name + strlen(prefix);
    return *digits && !digits[strspn(digits, "0123456789")] ? strtol(digits, nullptr, 10) : -1;
}

int device_threads(const train_config *config)
{
    return config->threads > 0 ? config->threads : system_default_threads();
}

status device_choose(const train_config *config, device_choice *out, error *err)
{
    *out = (device_choice){.precision = config->precision,
                           .memory = config->device_memory,
                           .threads = device_threads(config)};
    if (same(config->device, "reference"))
        return choose_host(config, DEVICE_REFERENCE, out, err);
    const bool automatic = same(config->device, "auto");
    if (same(config->device, "cpu") || (automatic && find_instruction_set(config->kernel_tier)))
        return choose_host(config, DEVICE_CPU, out, err);
    const long index = automatic ? 0 : vulkan_index(config->device);
    if (index < 0)
        return error_set(err, ERR_INPUT,
                         "device: \"%.100s\" is not known; use auto, cpu, reference, vulkan or "
                         "vulkan:N",
                         config->device);
    vulkan_device_info devices[VULKAN_DEVICE_LIMIT];
    const int count = vulkan_list_devices(devices);
    if (automatic && (count == 0 || devices[0].type == VULKAN_SOFTWARE))
        return choose_host(config, DEVICE_CPU, out, err);
    return choose_vulkan(config, devices, count, index, out, err);
}

status device_open(const device_choice *choice, bool plan_only, backend **out, error *err)
{
    if (choice->kind == DEVICE_VULKAN) {
        const vulkan_options options = {.open_reference = reference_backend_open,
                                        .device = choice->index,
                                        .f32 = choice->precision == CONFIG_F32,
                                        .bf16 = choice->precision == CONFIG_BF16,
                                        .tier = choice->tier,
                                        .plan_only = plan_only,
                                        .device_memory = choice->memory};
        return vulkan_backend_open(&options, out, err);
    }
    const cpu_options options = {choice->precision == CONFIG_F32 ? CPU_TRAIN_F32 : CPU_TRAIN_MIXED,
                                 choice->threads, .instruction_set = choice->instruction_set};
    TRY(choice->kind == DEVICE_CPU ? cpu_backend_open(&options, out, err)
                                   : reference_backend_open(out, err));
    if (choice->memory > 0) {
        (*out)->limits.memory_bytes = choice->memory;
        (*out)->limits.can_offload = true;
    }
    return OK;
}
