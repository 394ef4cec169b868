pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

vulkora_library(text
    SOURCES model_files.c special_tokens.c tokenizer.c utf8.c
            bpe/added_tokens.c bpe/encoder.c bpe/merges.c bpe/normalizer.c bpe/splitter.c
            bpe/unicode_gaps.c bpe/vocabulary.c
    LINKS vulkora_base PkgConfig::PCRE2 PkgConfig::UTF8PROC)
