# A project of a user's. package_test.sh builds it outside the checkout, in each way.
cmake_minimum_required(VERSION 3.28)
project(Consumer LANGUAGES CXX)

if (SPILLWAY_GIT_URL)
    include(FetchContent)
    FetchContent_Declare(Spillway GIT_REPOSITORY "${SPILLWAY_GIT_URL}" GIT_TAG main)
    FetchContent_MakeAvailable(Spillway)
else ()
    find_package(Spillway REQUIRED)
endif ()

add_executable(jit jit.cpp)
target_link_libraries(jit PRIVATE Spillway::Schedule $<TARGET_NAME_IF_EXISTS:Spillway::SparseFuncs>)

add_executable(variants variants.cpp)
target_link_libraries(variants PRIVATE Spillway::Schedule)

add_halide_generator(generator SOURCES generator.cpp LINK_LIBRARIES Spillway::Schedule)
add_halide_library(differences FROM generator FEATURES opencl)
add_executable(aot aot.cpp)
target_link_libraries(aot PRIVATE differences Spillway::Runtime)

add_executable(aot_static aot.cpp)
target_link_libraries(aot_static PRIVATE differences Spillway::RuntimeStatic)

if (TARGET Spillway::Sparse)
    add_executable(layer layer.cpp)
    target_link_libraries(layer PRIVATE Spillway::Sparse)
endif ()
