cmake_minimum_required(VERSION 3.20)
project(EmbedRuntime CXX)

find_package(Kernelfuse REQUIRED)
add_executable(sums main.cpp)
target_compile_features(sums PRIVATE cxx_std_17)
target_link_libraries(sums PRIVATE Kernelfuse::runtime)
