# The extension module, and the library beside it, as they lie in the wheel.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native/Devices.cpp native/Exchange.cpp native/Gate.cpp native/Module.cpp native/Operands.cpp native/Programs.cpp
  native/Runner.cpp native/Xla.cpp)
# XLA's foreign function interface is headers alone, so nothing of JAX is needed once this is built.
execute_process(COMMAND_ERROR_IS_FATAL ANY OUTPUT_VARIABLE jaxlib COMMAND ${Python_EXECUTABLE} -c
  "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0], end='')")
target_include_directories(_native SYSTEM PRIVATE ${jaxlib}/include)
target_compile_features(_native PRIVATE cxx_std_20)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(_native PRIVATE kernelfuse)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _native LIBRARY DESTINATION kernelfuse COMPONENT Python)

# A wheel cannot hold a symbolic link, so each file goes under the name that is asked for.
include(${PROJECT_SOURCE_DIR}/cmake/Sleef.cmake)
kernelfuse_install_sleef(kernelfuse/lib Python)
install(PROGRAMS $<TARGET_FILE:kernelfuse> DESTINATION kernelfuse/lib COMPONENT Python)
install(CODE "execute_process(COMMAND \"${CMAKE_STRIP}\"
  \"\${CMAKE_INSTALL_PREFIX}/kernelfuse/lib/$<TARGET_FILE_NAME:kernelfuse>\")" COMPONENT Python)
