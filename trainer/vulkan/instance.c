#include "vulkan/instance.h"

#include "base/file.h"
#include "base/log.h"
#include "base/numbers.h"

#include <dlfcn.h>
#include <stdlib.h>

static struct {
    PFN_vkGetInstanceProcAddr entry; /* of the loader, which stays loaded */
    VkInstance handle;
    VkDebugUtilsMessengerEXT messenger;
    int users;
    bool validates;
    int messages;
} shared;

#ifdef VULKORA_SANITIZE
/* Read by LeakSanitizer. lavapipe's compiler leaks a little for each kernel, and none of this
 * program is C++. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:operator new\n";
}
#endif

void instance_validate(void)
{
    shared.validates = true;
}

int instance_validation_messages(void)
{
    return shared.messages;
}

static VKAPI_ATTR VkBool32 VKAPI_CALL on_message(VkDebugUtilsMessageSeverityFlagBitsEXT,
                                                 VkDebugUtilsMessageTypeFlagsEXT,
                                                 const VkDebugUtilsMessengerCallbackDataEXT *data,
                                                 void *)
{
    shared.messages++;
    log_warning("Vulkan validation: %s", data->pMessage);
    return VK_FALSE;
}

static bool offers_extension(const char *name)
{
    VkExtensionProperties offered[64];
    uint32_t count = COUNT_OF(offered);
    return vkEnumerateInstanceExtensionProperties(nullptr, &count, offered) >= 0 &&
           extension_listed(offered, count, name);
}

static void destroy_instance(void)
{
    if (shared.messenger)
        vkDestroyDebugUtilsMessengerEXT(shared.handle, shared.messenger, nullptr);
    if (shared.handle)
        vkDestroyInstance(shared.handle, nullptr);
    shared.messenger = VK_NULL_HANDLE;
    shared.handle = VK_NULL_HANDLE;
}

static bool create_instance(void)
{
    if (!shared.entry)
        return false;
    volkInitializeCustom(shared.entry);
    if (volkGetInstanceVersion() < VK_API_VERSION_1_2)
        return false;
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pApplicationName = "vulkora",
                                           .apiVersion = VK_API_VERSION_1_3};
    const char *extensions[2], *layer = "VK_LAYER_KHRONOS_validation";
    VkInstanceCreateInfo info = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application,
        .enabledLayerCount = shared.validates, .ppEnabledLayerNames = &layer,
        .ppEnabledExtensionNames = extensions};
    if (offers_extension(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {
        extensions[info.enabledExtensionCount++] = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
        info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    }
    if (shared.validates)
        extensions[info.enabledExtensionCount++] = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    VkInstance created;
    if (vkCreateInstance(&info, nullptr, &created) != VK_SUCCESS)
        return false;
    volkLoadInstance(shared.handle = created);

    const VkDebugUtilsMessengerCreateInfoEXT messenger = {
        VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        .pfnUserCallback = on_message};
    if (shared.validates)
        vkCreateDebugUtilsMessengerEXT(created, &messenger, nullptr, &shared.messenger);
    return true;
}

/* Discrete before integrated before software; then matrix units, Mesa's RADV before AMD's other
 * drivers, and memory. */
static bool is_better(const gpu_traits *a, const gpu_traits *b)
{
    if (a->info.type != b->info.type)
        return a->info.type < b->info.type;
    if (a->info.tiers[VULKAN_TIER_COOPMAT] != b->info.tiers[VULKAN_TIER_COOPMAT])
        return a->info.tiers[VULKAN_TIER_COOPMAT];
    if ((a->driver == VK_DRIVER_ID_MESA_RADV) != (b->driver == VK_DRIVER_ID_MESA_RADV) &&
        a->vendor == b->vendor)
        return a->driver == VK_DRIVER_ID_MESA_RADV;
    return a->info.memory_bytes > b->info.memory_bytes;
}

static int list_devices(gpu_traits out[VULKAN_DEVICE_LIMIT])
{
    VkPhysicalDevice handles[VULKAN_DEVICE_LIMIT];
    uint32_t offered = COUNT_OF(handles);
    if (!shared.handle || vkEnumeratePhysicalDevices(shared.handle, &offered, handles) < 0)
        return 0;
    int sorted = 0;
    for (uint32_t i = 0; i < offered; i++) {
        gpu_traits next;
        if (!traits_read(shared.handle, handles[i], &next))
            continue;
        int slot = sorted++;
        for (; slot > 0 && is_better(&next, &out[slot - 1]); slot--)
            out[slot] = out[slot - 1];
        out[slot] = next;
    }
    int count = 0;
    for (int i = 0; i < sorted; i++) {
        bool seen = false;
        for (int earlier = 0; earlier < count; earlier++)
            seen |= traits_same_gpu(&out[earlier], &out[i]);
        if (!seen)
            out[count++] = out[i];
    }
    return count;
}

static void load_loader(const char *name)
{
    void *library = shared.entry ? nullptr : dlopen(name, RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
    if (symbol)
        memcpy(&shared.entry, &symbol, sizeof symbol);
}

/* Where the system has no GPU and the user has named no driver, takes the lavapipe that the build
 * found: the system's own may be too old. */
static void prefer_fallback_driver([[maybe_unused]] gpu_traits scratch[VULKAN_DEVICE_LIMIT])
{
#ifdef VULKORA_FALLBACK_DRIVER
    if ((list_devices(scratch) > 0 && scratch[0].info.type != VULKAN_SOFTWARE) ||
        getenv("VK_DRIVER_FILES") || getenv("VK_ICD_FILENAMES") ||
        !path_is_file(VULKORA_FALLBACK_DRIVER))
        return;
    destroy_instance();
    setenv("VK_ICD_FILENAMES", VULKORA_FALLBACK_DRIVER, 1); /* the name that every loader knows */
    const bool created = create_instance();
    unsetenv("VK_ICD_FILENAMES");
    if (!created)
        create_instance();
#endif
}

int instance_acquire(gpu_traits out[VULKAN_DEVICE_LIMIT])
{
    if (shared.users++ == 0) {
#ifdef VULKORA_FALLBACK_LOADER
        /* It can load the layer that was installed with it, and can keep drivers loaded for
         * LeakSanitizer, which older loaders cannot. */
        if (shared.validates || getenv("VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING"))
            load_loader(VULKORA_FALLBACK_LOADER);
#endif
        load_loader("libvulkan.so.1");
        load_loader("libvulkan.1.dylib");
#ifdef VULKORA_FALLBACK_LOADER
        load_loader(VULKORA_FALLBACK_LOADER);
#endif
        create_instance();
        prefer_fallback_driver(out);
    }
    return list_devices(out);
}

void instance_release(void)
{
    if (--shared.users == 0)
        destroy_instance();
}

int vulkan_list_devices(vulkan_device_info out[VULKAN_DEVICE_LIMIT])
{
    gpu_traits devices[VULKAN_DEVICE_LIMIT];
    const int count = instance_acquire(devices);
    instance_release();
    for (int i = 0; i < count; i++)
        out[i] = devices[i].info;
    return count;
}

const char *vulkan_device_type_name(vulkan_device_type type)
{
    return (const char *[]){"discrete", "integrated", "software"}[type];
}

const char *vulkan_tier_name(vulkan_tier tier)
{
    return (const char *[]){"auto", "plain", "coopmat", "coopmat2"}[tier];
}
