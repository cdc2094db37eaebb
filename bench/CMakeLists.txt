add_executable(kernel-latency Latency.cpp)
target_link_libraries(kernel-latency PRIVATE kernelfuse KernelfuseCudart)
install(TARGETS kernel-latency RUNTIME COMPONENT Tests EXCLUDE_FROM_ALL)
