vulkora_test(test_safetensors LINKS vulkora_formats)
vulkora_test(test_peft LINKS vulkora_formats)

find_package(Threads REQUIRED)
add_library(mock_hub STATIC mock_hub.c)
target_link_libraries(mock_hub PUBLIC test_support vulkora_formats Threads::Threads)
vulkora_test(test_hub LINKS mock_hub)

# For tests/interop/test_formats.py.
add_executable(formats_driver formats_driver.c)
target_link_libraries(formats_driver PRIVATE vulkora_formats)
