add_library(vulkan_fixture STATIC kernel_inventory.c vulkan_fixture.c)
target_link_libraries(vulkan_fixture PUBLIC model_cases vulkora_vulkan)
# The shared runtimes would load the system's libstdc++, which can be too old for the layer.
if(VULKORA_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    target_link_options(vulkan_fixture PUBLIC -static-libasan -static-libubsan)
endif()

find_path(VULKORA_LAYER_FOLDER VkLayer_khronos_validation.json
          PATHS ${CMAKE_PREFIX_PATH} $ENV{VULKAN_SDK} PATH_SUFFIXES share/vulkan/explicit_layer.d
          NO_DEFAULT_PATH DOC "Where the validation layer is, if not where the loader looks")
# Its manifest names the library without a folder, which fails once ASan stands in for dlopen.
find_file(VULKORA_LAYER_LIBRARY libVkLayer_khronos_validation.so
          PATHS ${VULKORA_LAYER_FOLDER}/../../../lib NO_DEFAULT_PATH)
if(VULKORA_LAYER_LIBRARY)
    file(READ ${VULKORA_LAYER_FOLDER}/VkLayer_khronos_validation.json manifest)
    string(JSON manifest SET "${manifest}" layer library_path "\"${VULKORA_LAYER_LIBRARY}\"")
    set(VULKORA_LAYER_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/layers)
    file(WRITE ${VULKORA_LAYER_FOLDER}/VkLayer_khronos_validation.json "${manifest}")
endif()

cmake_path(GET VULKORA_GLSLC PARENT_PATH shader_tools)
find_program(VULKORA_SPIRV_VAL spirv-val HINTS ${shader_tools})
find_program(VULKORA_SPIRV_OPT spirv-opt HINTS ${shader_tools})
find_file(VULKORA_RADV_DRIVER NAMES radeon_icd.${CMAKE_SYSTEM_PROCESSOR}.json radeon_icd.json
          PATHS /usr/share/vulkan/icd.d DOC "Mesa's AMD driver, which compiles without a card")
foreach(name VULKORA_LAYER_FOLDER VULKORA_SPIRV_VAL VULKORA_SPIRV_OPT VULKORA_RADV_DRIVER)
    if(${name})
        target_compile_definitions(vulkan_fixture PUBLIC ${name}="${${name}}")
    endif()
endforeach()

foreach(name backend blocks candidates model ops spills spirv tuner)
    vulkora_test(test_vulkan_${name} LINKS vulkan_fixture)
endforeach()
vulkora_test(test_vulkan_program LINKS vulkan_fixture test_program)

# lavapipe's subgroups are as wide as its vectors: 4, 8 by default, and 16.
foreach(bits 128 512)
    add_test(NAME test_vulkan_candidates_${bits} COMMAND test_vulkan_candidates)
    get_test_property(test_vulkan_candidates ENVIRONMENT usual)
    set_tests_properties(test_vulkan_candidates_${bits} PROPERTIES
                         ENVIRONMENT "${usual};LP_NATIVE_VECTOR_WIDTH=${bits}")
endforeach()
