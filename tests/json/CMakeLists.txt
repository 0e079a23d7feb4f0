parley_test(json SOURCES json_test.cc LINK parley_json)
