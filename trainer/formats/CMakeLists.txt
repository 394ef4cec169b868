pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

vulkora_library(formats
    SOURCES peft.c peft_config.c safetensors.c safetensors_file.c safetensors_write.c shards.c
            stored_types.c
            weights.c
    LINKS vulkora_ops PkgConfig::PCRE2)
