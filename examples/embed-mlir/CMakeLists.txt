cmake_minimum_required(VERSION 3.20)
project(EmbedMLIR C CXX)

find_package(Kernelfuse REQUIRED COMPONENTS MLIR)
add_executable(running-opt main.cpp)
target_link_libraries(running-opt PRIVATE Kernelfuse::Compiler MLIROptLib)
