# A libcuda.so.1 that interprets PTX, alone in its folder. It is never installed.
add_library(cuda_interpreter SHARED
            accesses.cpp
            checks.cpp
            decoder.cpp
            driver.cpp
            execution.cpp
            floats.cpp
            integers.cpp
            launches.cpp
            memory.cpp
            mma.cpp
            parser.cpp
            registers.cpp
            streams.cpp)
set_target_properties(cuda_interpreter PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 INTERPROCEDURAL_OPTIMIZATION ON
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/interpreter")
target_include_directories(cuda_interpreter PRIVATE "${PROJECT_SOURCE_DIR}/test" "${PROJECT_SOURCE_DIR}/src")
target_compile_options(cuda_interpreter PRIVATE -O2 -frounding-math -fno-semantic-interposition)
spillway_set_warnings(cuda_interpreter)
spillway_compile_in_batches(13 cuda_interpreter)
