vulkora_library(reference
    SOURCES attention.c linear.c reference_backend.c rowwise.c step.c
    LINKS vulkora_formats vulkora_ops)
