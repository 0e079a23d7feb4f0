parley_layer(devices SOURCES devices.cc PUBLIC parley_base PRIVATE parley_nn)
