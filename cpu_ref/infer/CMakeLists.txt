vulkora_library(infer
    SOURCES generator.c sampler.c
    LINKS vulkora_model)
# Clang warns that it leaves the sampler's maximum as a scalar loop.
target_compile_options(vulkora_infer PRIVATE $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
