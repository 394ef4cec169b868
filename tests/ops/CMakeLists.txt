add_library(op_cases STATIC op_cases.c op_harness.c)
target_link_libraries(op_cases PUBLIC test_support vulkora_reference)

vulkora_test(test_ops LINKS op_cases)
