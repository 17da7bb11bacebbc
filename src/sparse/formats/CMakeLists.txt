target_sources(spillway_sparse PRIVATE checks.cpp from.cpp grouping.cpp to.cpp)
