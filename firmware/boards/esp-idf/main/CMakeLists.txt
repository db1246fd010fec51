idf_component_register(SRC_DIRS . app core kernels PRIV_INCLUDE_DIRS . app core kernels)
