# Compiles the kernels to SPIR-V and embeds them, as FOLDER/binaries.c.

# Whether both the headers and glslc know an extension.
function(vulkora_toolchain_has result vulkan_extension glsl_extension)
    file(STRINGS ${VULKORA_VULKAN_INCLUDE}/vulkan/vulkan_core.h declared
         REGEX "^#define ${vulkan_extension} 1")
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${glsl_extension}.comp)
    file(WRITE ${source} "#version 450\n#extension ${glsl_extension} : require\nvoid main() {}\n")
    execute_process(COMMAND ${VULKORA_GLSLC} --target-env=vulkan1.3 ${source} -o ${source}.spv
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(declared AND NOT failed)
        set(${result} ON PARENT_SCOPE)
    else()
        set(${result} OFF PARENT_SCOPE)
        message(STATUS "This glslc or these Vulkan headers lack ${vulkan_extension}: "
                       "the kernels that need it are left out")
    endif()
endfunction()

# Adds one variant of some kernels to `outputs`, `arrays` and `rows`. spirv-opt is not run: it has
# miscompiled cooperative matrices, and drivers optimize anyway.
macro(vulkora_variant variant flags)
    foreach(kernel ${ARGN})
        set(name ${kernel}_${variant})
        set(source ${PROJECT_SOURCE_DIR}/shaders/${kernel}.comp)
        add_custom_command(OUTPUT ${folder}/${name}.inc
            COMMAND ${VULKORA_GLSLC} ${flags} -Werror -mfmt=c -MD -MF ${folder}/${name}.d ${source}
                    -o ${folder}/${name}.inc
            DEPENDS ${source} DEPFILE ${folder}/${name}.d COMMENT "Compiling the kernel ${name}")
        list(APPEND outputs ${folder}/${name}.inc)
        string(APPEND arrays "static const uint32_t ${name}[] =\n#include \"${name}.inc\"\n;\n")
        string(APPEND rows "    {\"${kernel}\", VARIANT_${variant}, ${name}, sizeof ${name}},\n")
    endforeach()
endmacro()

# Sets `definitions_out` to the macros that tell C which variants exist.
function(vulkora_embed_shaders folder definitions_out)
    vulkora_toolchain_has(coopmat VK_KHR_cooperative_matrix GL_KHR_cooperative_matrix)
    vulkora_toolchain_has(coopmat2 VK_NV_cooperative_matrix2 GL_NV_cooperative_matrix2)
    vulkora_toolchain_has(bf16 VK_KHR_shader_bfloat16 GL_EXT_bfloat16)
    set(tiled attention lora_gradient lora_project matmul peak)
    set(blocks block_attention block_matmul)
    set(definitions)

    vulkora_variant(PLAIN --target-env=vulkan1.2
                    ${tiled} cross_entropy decode decode_blocks gate gather ranges rmsnorm rope
                    sum update)
    if(NOT coopmat)
        message(WARNING "Only the plain Vulkan tier is built, so a GPU's matrix units will be idle. "
                        "For all tiers, use the Vulkan SDK or conda-forge's shaderc and "
                        "libvulkan-headers.")
    else()
        list(APPEND definitions VULKORA_COOPMAT)
        vulkora_variant(COOPMAT "--target-env=vulkan1.2;-DCOOPMAT" ${tiled})
    endif()
    if(coopmat AND coopmat2)
        list(APPEND definitions VULKORA_COOPMAT2)
        vulkora_variant(COOPMAT2 "--target-env=vulkan1.3;-DCOOPMAT2" ${blocks})
        vulkora_variant(REHEARSAL "--target-env=vulkan1.3;-DCOOPMAT2;-DREHEARSAL" ${blocks})
    endif()
    if(coopmat AND coopmat2 AND bf16)
        list(APPEND definitions VULKORA_BF16)
        vulkora_variant(COOPMAT_BF16 "--target-env=vulkan1.2;-DCOOPMAT;-DBF16" ${tiled})
        vulkora_variant(COOPMAT2_BF16 "--target-env=vulkan1.3;-DCOOPMAT2;-DBF16" ${blocks})
    endif()

    file(CONFIGURE OUTPUT ${folder}/binaries.c CONTENT "#include \"vulkan/pipelines.h\"\n
${arrays}\nconst shader_binary shader_binaries[] = {\n${rows}    {}};\n")
    set_source_files_properties(${folder}/binaries.c PROPERTIES OBJECT_DEPENDS "${outputs}")
    set(${definitions_out} ${definitions} PARENT_SCOPE)
endfunction()
