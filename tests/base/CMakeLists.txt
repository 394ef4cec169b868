vulkora_test(test_base)
