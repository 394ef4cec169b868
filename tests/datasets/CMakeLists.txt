add_library(data_fixture STATIC data_fixture.c)
target_link_libraries(data_fixture PUBLIC test_support vulkora_datasets vulkora_train)

vulkora_test(test_masks LINKS data_fixture)
vulkora_test(test_row_formats LINKS data_fixture)
vulkora_test(test_lengths LINKS data_fixture)
vulkora_test(test_steps LINKS data_fixture)
