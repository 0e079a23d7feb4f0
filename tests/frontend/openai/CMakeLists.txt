parley_test(multipart SOURCES multipart_test.cc LINK parley_frontend_openai)
