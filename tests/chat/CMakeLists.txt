parley_test(chat_tools SOURCES tool_call_parser_test.cc LINK parley_chat)
