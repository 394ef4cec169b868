vulkora_test(test_config LINKS vulkora_train)
target_compile_definitions(test_config PRIVATE DOCS="${PROJECT_SOURCE_DIR}/docs")

vulkora_test(test_config_effects LINKS vulkora_app)
