find_package(ZLIB REQUIRED)

spillway_add_test_program(sparse_files_tests
                          formats_test.cpp
                          gzip_test.cpp
                          memory_test.cpp
                          numpy_test.cpp
                          samples.cpp
                          text_test.cpp
                          writing_test.cpp)
target_include_directories(sparse_files_tests SYSTEM PRIVATE "${SPILLWAY_LIBZIP_INCLUDE_DIR}")
target_link_libraries(sparse_files_tests PRIVATE Spillway::Files Spillway::Sparse "${SPILLWAY_LIBZIP}" ZLIB::ZLIB)
spillway_add_test(sparse.files sparse_files_tests)
