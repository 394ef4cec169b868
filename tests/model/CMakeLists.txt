add_library(model_cases STATIC model_cases.c model_fixture.c)
target_link_libraries(model_cases PUBLIC op_cases vulkora_train vulkora_datasets)

vulkora_test(test_model LINKS model_cases)
vulkora_test(test_architecture LINKS model_cases)
