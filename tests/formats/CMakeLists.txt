vulkora_test(test_safetensors LINKS vulkora_formats)
vulkora_test(test_gguf LINKS vulkora_formats)
vulkora_test(test_peft LINKS vulkora_formats)

find_package(Threads REQUIRED)
add_library(mock_hub STATIC mock_hub.c)
target_link_libraries(mock_hub PUBLIC test_support vulkora_formats Threads::Threads)
vulkora_test(test_hub LINKS mock_hub)

# For tests/interop/test_formats.py.
add_executable(formats_driver formats_driver.c)
target_link_libraries(formats_driver PRIVATE vulkora_formats)

# A second copy of the quantizers, without vectors, whose bytes must be the same.
add_library(scalar_quantize OBJECT ${PROJECT_SOURCE_DIR}/trainer/formats/quantize.c)
target_compile_definitions(scalar_quantize PRIVATE VULKORA_NO_CLONES blocks_quantize=scalar_quantize)
target_compile_options(scalar_quantize PRIVATE -O1 -ffp-contract=off -Wno-unknown-pragmas)
target_link_libraries(scalar_quantize PUBLIC vulkora_formats)
vulkora_test(test_blocks LINKS scalar_quantize)

# For tests/interop/test_blocks.py.
add_executable(blocks_driver blocks_driver.c)
target_link_libraries(blocks_driver PRIVATE vulkora_formats)
