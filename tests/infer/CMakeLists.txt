vulkora_test(test_infer LINKS model_cases vulkora_infer)

# For tests/interop/test_peft.py.
add_executable(logits_driver logits_driver.c)
target_link_libraries(logits_driver PRIVATE vulkora_app)
