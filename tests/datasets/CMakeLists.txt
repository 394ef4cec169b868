add_library(data_fixture STATIC data_fixture.c)
target_link_libraries(data_fixture PUBLIC test_support vulkora_datasets vulkora_train)

vulkora_test(test_masks LINKS data_fixture)
vulkora_test(test_row_formats LINKS data_fixture)
vulkora_test(test_lengths LINKS data_fixture)
vulkora_test(test_steps LINKS data_fixture model_cases)
vulkora_test(test_check LINKS data_fixture vulkora_app)
vulkora_test(test_readers LINKS data_fixture)
vulkora_test(test_sources LINKS data_fixture mock_hub)
vulkora_test(test_data_limits LINKS data_fixture)
vulkora_test(test_data_corpus LINKS data_fixture)
set_tests_properties(test_readers test_data_limits test_data_corpus
                     PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
