vulkora_test(test_tokenizer LINKS vulkora_text)
