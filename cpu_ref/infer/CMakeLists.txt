vulkora_library(infer
    SOURCES generator.c sampler.c
    LINKS vulkora_model)
