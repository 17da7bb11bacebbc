# Debian's CMake package for libzip fails to load unless libzip's programs are installed too.
find_path(SPILLWAY_LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(SPILLWAY_LIBZIP zip REQUIRED)
find_package(ZLIB REQUIRED)

# Spillway::Sparse exports only its public symbols, so this has its own copy of the checks.
spillway_add_library(Files SHARED
                     ../sparse/formats/checks.cpp
                     $<TARGET_OBJECTS:spillway_output_file>
                     entry_list.cpp
                     files.cpp
                     gzip.cpp
                     input.cpp
                     mtx.cpp
                     npy.cpp
                     npy_header.cpp
                     npy_values.cpp
                     npz.cpp
                     smtx.cpp
                     text.cpp
                     zip_archive.cpp)
target_include_directories(spillway_files SYSTEM PRIVATE "${SPILLWAY_LIBZIP_INCLUDE_DIR}")
target_link_libraries(spillway_files PRIVATE Spillway::Sparse "${SPILLWAY_LIBZIP}" ZLIB::ZLIB)
spillway_compile_in_batches(12 spillway_files)
