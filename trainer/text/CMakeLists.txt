pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

vulkora_library(text
    SOURCES
        chat_template.c model_files.c special_tokens.c tokenizer.c utf8.c
        modelfile.c modelfile_probe.c modelfile_shape.c modelfile_template.c
        bpe/added_tokens.c bpe/encoder.c bpe/merges.c bpe/normalizer.c bpe/splitter.c
        bpe/unicode_gaps.c bpe/vocabulary.c bpe/word.c
        gguf/pre_tokenizers.c gguf/scores.c gguf/templates.c gguf/to_files.c gguf/to_keys.c
        gguf/token_lists.c
        jinja/access.c jinja/arithmetic.c jinja/builtins.c jinja/compare.c jinja/evaluate.c
        jinja/format.c jinja/functions.c jinja/letter_case.c jinja/lexer.c jinja/list_filters.c
        jinja/literals.c jinja/loop.c jinja/macro.c jinja/number_filters.c
        jinja/parse_expression.c jinja/parse_statement.c jinja/parser.c jinja/print.c
        jinja/runtime.c jinja/scope.c jinja/string_methods.c jinja/strings.c jinja/tests.c
        jinja/text_filters.c jinja/value.c
    LINKS vulkora_base PkgConfig::PCRE2 PkgConfig::UTF8PROC)
target_compile_definitions(vulkora_text PRIVATE _GNU_SOURCE) # for memmem
