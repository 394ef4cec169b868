vulkora_test(test_report LINKS vulkora_train)
