vulkora_library(base
    SOURCES arena.c buffer.c error.c file.c json.c log.c random.c suggest.c system.c
    LINKS PkgConfig::JANSSON OpenMP::OpenMP_C m)
