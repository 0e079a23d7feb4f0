parley_test(refusals SOURCES refusals_test.cc LINK parley_frontend_common)
