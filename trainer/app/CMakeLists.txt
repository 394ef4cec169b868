vulkora_library(app
    SOURCES answers.c arguments.c assistant.c bandwidth.c
            device.c job.c op_profile.c sample_models.c scoring.c
            speeds.c starting_adapter.c step_counts.c terminal_text.c training_run.c
            tuned_model.c vulkora.c
            command_bench_infer.c
            command_bench_ops.c
            command_bench_train.c
            command_check.c check_findings.c
            command_devices.c
            command_eval.c
            command_export.c export_check.c export_files.c export_runners.c
            command_generate.c
            command_gradcheck.c
            command_init.c
            command_train.c
    LINKS vulkora_train vulkora_infer vulkora_datasets vulkora_kernels vulkora_reference
          vulkora_vulkan)
target_include_directories(vulkora_app PUBLIC ../include)

add_executable(vulkora main.c)
vulkora_strict_warnings(vulkora)
target_link_libraries(vulkora PRIVATE vulkora_app)
set_target_properties(vulkora PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
