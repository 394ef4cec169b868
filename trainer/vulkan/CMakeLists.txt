find_package(Vulkan QUIET)
find_program(VULKORA_GLSLC glslc HINTS $ENV{VULKAN_SDK}/bin DOC "The GLSL compiler")
find_path(VULKORA_VULKAN_INCLUDE vulkan/vulkan.h HINTS $ENV{VULKAN_SDK}/include
          DOC "The folder that holds vulkan/vulkan.h")
find_file(VULKORA_VOLK volk.c HINTS $ENV{VULKAN_SDK}/include PATH_SUFFIXES volk Volk
          DOC "The source of volk, which loads Vulkan at run time")
if(NOT VULKORA_GLSLC OR NOT VULKORA_VULKAN_INCLUDE OR NOT VULKORA_VOLK)
    message(FATAL_ERROR "Vulkora needs glslc, the Vulkan headers and volk. ./run installs them; "
                        "or install the Vulkan SDK, or Debian's glslc, libvulkan-dev and "
                        "libvulkan-volk-dev.")
endif()

# For a machine without Vulkan of its own. Only CMAKE_PREFIX_PATH is searched.
find_file(VULKORA_FALLBACK_LOADER lib/libvulkan.so.1 PATHS ${CMAKE_PREFIX_PATH} NO_DEFAULT_PATH
          DOC "The loader to use where the system has none")
find_file(VULKORA_FALLBACK_DRIVER share/vulkan/icd.d/lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json
          PATHS ${CMAKE_PREFIX_PATH} NO_DEFAULT_PATH DOC "The driver to use where there is no GPU")
set(definitions)
foreach(name VULKORA_FALLBACK_LOADER VULKORA_FALLBACK_DRIVER VULKORA_SANITIZE)
    if(${name})
        list(APPEND definitions ${name}="${${name}}")
    endif()
endforeach()

include(${PROJECT_SOURCE_DIR}/shaders/shaders.cmake)
vulkora_embed_shaders(${CMAKE_CURRENT_BINARY_DIR}/spirv tiers)
list(APPEND definitions ${tiers})

# volk is copied, so that its folder does not put other Vulkan headers on the include path.
cmake_path(GET VULKORA_VOLK PARENT_PATH volk_folder)
configure_file(${volk_folder}/volk.c volk/volk.c COPYONLY)
configure_file(${volk_folder}/volk.h volk/volk.h COPYONLY)
add_library(volk STATIC ${CMAKE_CURRENT_BINARY_DIR}/volk/volk.c)
target_include_directories(volk SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/volk
                                              ${VULKORA_VULKAN_INCLUDE})
target_link_libraries(volk PUBLIC ${CMAKE_DL_LIBS})

vulkora_library(vulkan
    SOURCES block_scales.c candidates.c choices.c decoder_check.c device.c engine.c instance.c
            launch.c layout.c matrix_units.c peaks.c pipelines.c probe.c probe_programs.c problem.c
            queue.c record.c record_attention.c record_decode.c record_lora.c record_matmul.c
            record_rows.c saved_state.c slots.c traits.c transfer.c tuner.c vulkan_backend.c
            ${CMAKE_CURRENT_BINARY_DIR}/spirv/binaries.c
    LINKS vulkora_formats volk OpenMP::OpenMP_C)
target_compile_definitions(vulkora_vulkan PRIVATE ${definitions})
