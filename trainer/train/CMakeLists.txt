pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)

vulkora_library(train
    SOURCES config.c config_foreign.c config_help.c config_keys.c config_lookup.c config_values.c
            config_write.c config_yaml.c
    LINKS vulkora_formats vulkora_text PkgConfig::YAML)
