pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)

vulkora_library(formats
    SOURCES blocks.c quantize.c
            bitsandbytes.c gguf.c gguf_header.c gguf_write.c
            hub_cache.c hub_fetch.c hub_gguf.c hub_http.c hub_list.c hub_model.c hub_repo.c
            hub_settings.c
            peft.c peft_config.c safetensors.c safetensors_file.c safetensors_write.c shards.c
            stored_types.c weights.c
    LINKS vulkora_ops PkgConfig::CRYPTO PkgConfig::CURL PkgConfig::PCRE2)

# Without fused multiply-adds, every CPU writes the same bytes. Without traps, selections vectorize.
set_source_files_properties(blocks.c quantize.c weights.c PROPERTIES
    COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math;-fopenmp-simd")
