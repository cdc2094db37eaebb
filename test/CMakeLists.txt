add_executable(kernel-differential
  Differential/Generator.cpp Differential/Main.cpp Differential/Ops.cpp Differential/Views.cpp)
target_link_libraries(kernel-differential PRIVATE kernelfuse KernelfuseLLVMSupport)
install(TARGETS kernel-differential RUNTIME DESTINATION bin)
