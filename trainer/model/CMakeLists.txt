vulkora_library(model
    SOURCES adapter.c architecture.c blocks.c family.c feed.c gguf_adapter.c gguf_config.c graph.c
            held_matrix.c model.c parameters.c planner.c rotary.c source.c tensors.c weight_files.c
            weight_store.c
    LINKS vulkora_formats vulkora_ops vulkora_text OpenMP::OpenMP_C)
