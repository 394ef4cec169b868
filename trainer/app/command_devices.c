#include "app/arguments.h"
#include "app/commands.h"
#include "base/log.h"
#include "base/system.h"
#include "kernels/cpu_backend.h"
#include "vulkan/vulkan_backend.h"

static json_t *describe_vulkan(const vulkan_device_info *device, int index)
{
    json_t *tiers = json_array();
    for (vulkan_tier tier = VULKAN_TIER_PLAIN; tier < VULKAN_TIER_COUNT; tier++)
        if (device->tiers[tier])
            json_array_append_new(tiers, json_string(vulkan_tier_name(tier)));
    return json_pack("{so ss ss so sI ss sb}", "device", json_sprintf("vulkan:%d", index), "name",
                     device->name, "type", vulkan_device_type_name(device->type), "tiers", tiers,
                     "memory_bytes", (json_int_t)device->memory_bytes, "driver", device->driver,
                     "bf16", device->bf16);
}

static json_t *describe_cpu(void)
{
    const char *sets[INSTRUCTION_SET_LIMIT];
    json_t *tiers = json_array();
    for (int i = 0, count = cpu_instruction_sets(sets); i < count; i++)
        json_array_append_new(tiers, json_string(sets[i]));
    return json_pack("{ss ss ss so sI si}", "device", "cpu", "name", "CPU", "type", "cpu", "tiers",
                     tiers, "memory_bytes", (json_int_t)system_available_bytes(), "threads",
                     system_default_threads());
}

static void print_device(const json_t *device)
{
    const json_int_t bytes = json_integer_value(json_object_get(device, "memory_bytes"));
    printf("%-10s%s (%s, %s), tiers:", json_string_value(json_object_get(device, "device")),
           json_string_value(json_object_get(device, "name")),
           json_string_value(json_object_get(device, "type")), format_bytes((size_t)bytes).text);
    const json_t *tiers = json_object_get(device, "tiers");
    for (size_t i = 0; i < json_array_size(tiers); i++)
        printf(" %s", json_string_value(json_array_get(tiers, i)));
    putchar('\n');
}

status command_devices(int count, char **words, error *err)
{
    bool as_json = false;
    const command_syntax syntax = {.options = &(option){"json", .flag = &as_json},
                                   .option_count = 1};
    TRY(arguments_parse(&syntax, count, words, &(arguments){}, err));

    vulkan_device_info devices[VULKAN_DEVICE_LIMIT];
    json_t *list = json_array();
    const int found = vulkan_list_devices(devices);
    for (int i = 0; i < found; i++)
        json_array_append_new(list, describe_vulkan(&devices[i], i));
    json_array_append_new(list, describe_cpu());
    if (found == 0)
        log_note("No Vulkan 1.2 device was found; to use a GPU, install its Vulkan driver");
    if (as_json)
        return print_json_result(list, err);
    for (size_t i = 0; i < json_array_size(list); i++)
        print_device(json_array_get(list, i));
    json_decref(list);
    return OK;
}
