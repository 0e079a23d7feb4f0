parley_test(text SOURCES chat_template_test.cc grammar_test.cc tokenizer_test.cc LINK parley_text)
