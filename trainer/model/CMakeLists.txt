vulkora_library(model
    SOURCES adapter.c architecture.c blocks.c family.c feed.c graph.c model.c parameters.c
            planner.c rotary.c weight_store.c
    LINKS vulkora_formats vulkora_ops)
