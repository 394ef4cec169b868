vulkora_library(formats
    SOURCES weights.c
    LINKS vulkora_ops)
