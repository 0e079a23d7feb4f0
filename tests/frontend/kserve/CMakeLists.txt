parley_test(json_view SOURCES json_view_test.cc LINK parley_frontend_kserve)
