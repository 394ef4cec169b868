vulkora_test(test_kernels LINKS op_cases vulkora_kernels)
