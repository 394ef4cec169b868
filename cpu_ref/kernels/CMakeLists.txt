vulkora_library(kernels
    SOURCES cpu_backend.c team.c tiled_weight.c
    LINKS vulkora_formats vulkora_ops OpenMP::OpenMP_C)

# The kernels are compiled once for each instruction set; cpu_backend.c picks one at run time.
function(vulkora_kernel_set name)
    vulkora_library(kernels_${name}
        SOURCES attention.c attention_backward.c cached_attention.c decode.c kernel_set.c linear.c
                lora_gradient.c matmul.c matrix.c multiply_bytes.c multiply_floats.c
                multiply_pairs.c multiply_tiles.c optimizer.c pack_bytes.c rowwise.c stash.c
                tiling.c
        LINKS vulkora_kernels)
    # Copying small structs as vectors stalls on the scalar stores that have just filled them.
    target_compile_options(vulkora_kernels_${name} PRIVATE -fno-math-errno -fno-tree-slp-vectorize
                           -fopenmp-simd ${ARGN})
    if(VULKORA_SANITIZE)
        target_compile_options(vulkora_kernels_${name} PRIVATE -O1 -DKERNELS_SANITIZED)
    endif()
    target_link_libraries(vulkora_kernels PRIVATE vulkora_kernels_${name})
endfunction()

vulkora_kernel_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    target_compile_definitions(vulkora_kernels PRIVATE KERNELS_X86)
    vulkora_kernel_set(avx2 -DKERNELS_AVX2 -mavx2 -mfma -mf16c)
    vulkora_kernel_set(avx512 -DKERNELS_AVX512 -mfma -mf16c -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_compile_definitions(vulkora_kernels PRIVATE KERNELS_ARM)
    # GCC's first scheduling pass moves loads so far ahead that the register tiles spill.
    vulkora_kernel_set(neon -DKERNELS_NEON -march=armv8.2-a+dotprod
                       $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
