cmake_minimum_required(VERSION 3.28)
project(TopK LANGUAGES CXX)

find_package(Spillway REQUIRED)
set(TOP_K_FEATURES "" CACHE STRING "Halide's target features, such as opencl, or cuda;cuda_capability_80")

add_halide_generator(top_k_generator SOURCES generator.cpp LINK_LIBRARIES Spillway::Schedule)
add_halide_library(top_k FROM top_k_generator FEATURES ${TOP_K_FEATURES})
add_executable(search main.cpp)
target_link_libraries(search PRIVATE top_k Spillway::Runtime)
