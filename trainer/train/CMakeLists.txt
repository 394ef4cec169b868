pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)

vulkora_library(train
    SOURCES config.c config_foreign.c config_help.c config_keys.c config_lookup.c config_values.c
            config_starter.c config_write.c config_yaml.c
            metrics_read.c report.c report_chart.c tensorboard.c
            checkpoint.c gradcheck.c layerwise.c loop.c metrics.c run_folder.c
            run_record.c schedule.c step.c
            export/card.c export/gguf_model.c export/merge.c export/merged_folder.c
            export/staging.c export/text_files.c
    LINKS vulkora_model vulkora_formats vulkora_text PkgConfig::YAML OpenMP::OpenMP_C)
