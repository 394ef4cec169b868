add_library(test_program STATIC program.c)
target_link_libraries(test_program PUBLIC test_support)
target_compile_definitions(test_program PUBLIC
    PROGRAM="$<TARGET_FILE:vulkora>" SAMPLES="${PROJECT_SOURCE_DIR}/datasets/samples")
add_dependencies(test_program vulkora)

vulkora_test(test_train LINKS test_program vulkora_formats)
vulkora_test(test_resume LINKS test_program)
vulkora_test(test_commands LINKS test_program)
vulkora_test(test_export LINKS test_program vulkora_formats)
vulkora_test(test_scoring LINKS vulkora_app)
vulkora_test(test_api LINKS test_program vulkora_app)

# The public header must compile on its own, and for programs in older C.
file(CONFIGURE OUTPUT public_header.c CONTENT "#include \"vulkora.h\"\n")
add_library(public_header OBJECT ${CMAKE_CURRENT_BINARY_DIR}/public_header.c)
target_include_directories(public_header PRIVATE ${PROJECT_SOURCE_DIR}/trainer/include)
set_target_properties(public_header PROPERTIES C_STANDARD 99)
vulkora_strict_warnings(public_header)
