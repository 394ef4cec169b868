pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

vulkora_library(text
    SOURCES special_tokens.c utf8.c
    LINKS vulkora_base PkgConfig::PCRE2 PkgConfig::UTF8PROC)
