vulkora_test(test_kernels LINKS model_cases vulkora_kernels)

vulkora_test(test_cpu_backend SOURCES allocation_count.c LINKS model_cases vulkora_kernels vulkora_infer)
target_compile_definitions(test_cpu_backend PRIVATE
    $<$<BOOL:${VULKORA_SANITIZE}>:ALLOCATOR_IS_SANITIZED>)

# These use more threads than a small machine has cores.
set_property(TEST test_kernels test_cpu_backend APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
