vulkora_library(ops
    SOURCES backend.c cost.c host_backend.c op.c placement.c program.c validate.c view.c
    LINKS vulkora_base)
