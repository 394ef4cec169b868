add_library(tiny_vocabulary STATIC tiny_vocabulary.c)
target_include_directories(tiny_vocabulary PUBLIC .)
target_link_libraries(tiny_vocabulary PUBLIC test_support vulkora_text)

vulkora_test(test_tokenizer LINKS vulkora_text)
vulkora_test(test_gguf_tokenizer LINKS tiny_vocabulary vulkora_formats)
vulkora_test(test_templates LINKS vulkora_text)
vulkora_test(test_template_limits LINKS vulkora_text)
vulkora_test(test_modelfile LINKS vulkora_text)

# For tests/interop and tests/bench.
add_executable(text_driver text_driver.c)
target_link_libraries(text_driver PRIVATE vulkora_text)
add_executable(vocab_driver vocab_driver.c)
target_link_libraries(vocab_driver PRIVATE vulkora_formats vulkora_text)
