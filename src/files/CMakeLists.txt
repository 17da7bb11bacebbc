# Debian's CMake package for libzip fails to load unless libzip's programs are installed too.
find_path(SPILLWAY_LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(SPILLWAY_LIBZIP zip REQUIRED)

target_sources(spillway_sparse PRIVATE
               files.cpp
               input.cpp
               mtx.cpp
               npy.cpp
               npy_header.cpp
               npz.cpp
               output.cpp
               smtx.cpp
               text.cpp
               zip_archive.cpp)
target_include_directories(spillway_sparse SYSTEM PRIVATE "${SPILLWAY_LIBZIP_INCLUDE_DIR}")
target_link_libraries(spillway_sparse PRIVATE "${SPILLWAY_LIBZIP}")
