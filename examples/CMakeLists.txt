# top_k is a project of its own, which uses an installed Spillway.
spillway_add_workload(spillway_pipelines pipelines/buffers.cpp pipelines/fault_schedules.cpp pipelines/fft.cpp
                      pipelines/fill.cpp pipelines/large_tiles.cpp pipelines/pipelines.cpp)
target_link_libraries(spillway_pipelines PUBLIC Spillway::Schedule)
spillway_speed_up_build(spillway_pipelines)

if (SPILLWAY_SPARSE AND SPILLWAY_BUILD_APPS)
    spillway_add_workload(spillway_suite pipelines/ragged_pipelines.cpp pipelines/sparse_pipelines.cpp pipelines/suite.cpp)
    target_link_libraries(spillway_suite PUBLIC spillway_pipelines PRIVATE Spillway::SparseFuncs spillway_patterns)
    spillway_speed_up_build(spillway_suite)

    spillway_add_program(train_digits train_digits.cpp)
    target_link_libraries(train_digits PRIVATE spillway_patterns)
    spillway_add_program(explain_example explain_example.cpp)
    target_link_libraries(explain_example PRIVATE spillway_pipelines)
endif ()
