parley_test(hub SOURCES retries_test.cc LINK parley_hub)
