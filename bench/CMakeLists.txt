add_library(kernelfuse-bridge SHARED Bridge.cpp)
target_link_libraries(kernelfuse-bridge PRIVATE kernelfuse)
set_target_properties(kernelfuse-bridge PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS kernelfuse-bridge LIBRARY DESTINATION lib)
