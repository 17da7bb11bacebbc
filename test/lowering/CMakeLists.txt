find_program(SPILLWAY_PTXAS ptxas PATHS /usr/local/cuda/bin)

spillway_add_test_program(lowering_tests
                          ../support/halide_test.cpp
                          ../compare/compare_test.cpp
                          ../cuda/arithmetic_test.cpp
                          ../explain/explain_test.cpp
                          ../property/exact_inputs.cpp
                          ../property/poison.cpp
                          ../property/property_test.cpp
                          ../property/ragged_algorithm.cpp
                          ../property/random_algorithm.cpp
                          ../property/random_pipeline.cpp
                          ../property/random_ragged.cpp
                          ../property/random_window.cpp
                          accumulators_test.cpp
                          bounded_pool_test.cpp
                          claims_test.cpp
                          cuda_test.cpp
                          enable_test.cpp
                          generator_test.cpp
                          heap_faults_test.cpp
                          language_test.cpp
                          large_tiles_test.cpp
                          offload_test.cpp
                          on_cuda_test.cpp
                          other_apis_test.cpp
                          pocl_faults_test.cpp
                          ragged_obstacles_test.cpp
                          ragged_plan_test.cpp
                          ragged_safety_test.cpp
                          ragged_test.cpp
                          sizes_test.cpp
                          spill_test.cpp
                          stock_schedules_test.cpp
                          tasks_test.cpp
                          threads_test.cpp
                          tune_test.cpp
                          windows_test.cpp)
target_compile_definitions(lowering_tests PRIVATE SPILLWAY_PTXAS="${SPILLWAY_PTXAS}"
                           SPILLWAY_AUTOSCHEDULER="$<TARGET_FILE:Halide::Mullapudi2016>")
target_include_directories(lowering_tests PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(lowering_tests PRIVATE spillway_pipelines gpu_test nlohmann_json::nlohmann_json)
target_link_options(lowering_tests PRIVATE "LINKER:--export-dynamic-symbol=spillway_test_*")
target_precompile_headers(lowering_tests PRIVATE <Halide.h> <gmock/gmock.h>)
set(only_on_cuda "Arithmetic.*:PtxFaults.*:LargeShared.*:PoolKernel.*:Offloaded.*:ClaimsInTurn.*")
# A process spends a second on starting Halide's JIT and PoCL, so each large suite runs in one, as do the rest.
set(large_suites AnySlotCount Enable Explain HeapFault Language Property PropertyOnCpu Ragged Sizes Spill StockSchedule Tasks Threads)
foreach (suite IN LISTS large_suites)
    spillway_add_test(${suite} $<TARGET_FILE:lowering_tests> "--gtest_filter=${suite}.*")
endforeach ()
list(JOIN large_suites ".*:" run_whole)
spillway_add_test(small_suites $<TARGET_FILE:lowering_tests> "--gtest_filter=-${only_on_cuda}:${run_whole}.*")

# Those that run no kernel need not run again.
set(no_kernel "Ptx.*:PtxOfBytes.*:PtxWithLanes.*:LanesBeside*:PropertyDraws.*:PropertyOnCpu.*:Windows.*:CompareOnCpu.*:CompareValues.*:Tasks.*:NotShortened.*:Ragged.*PerTask")
spillway_add_cuda_test(lowering $<TARGET_FILE:lowering_tests> "--gtest_filter=-${no_kernel}:${only_on_cuda}:Property.*")
spillway_add_cuda_test(only $<TARGET_FILE:lowering_tests> "--gtest_filter=${only_on_cuda}")
spillway_add_cuda_test(property $<TARGET_FILE:lowering_tests> "--gtest_filter=Property.*")

# Oclgrind takes the plain read that starts each of Halide's float atomics for a race.
spillway_add_oclgrind_test(heap_faults 49152 lowering_tests "HeapFault.*-*FloatAtomic*")
spillway_add_oclgrind_test(slots 49152 lowering_tests "AnySlotCount.*:Grids.*:Claims.*")
spillway_add_oclgrind_test(ragged 49152 lowering_tests "Ragged.*:RaggedBlocks.*-*PerTask")
spillway_add_oclgrind_test(language 49152 lowering_tests "Language.*:Sizes.*-*TargetFeatures")
spillway_add_oclgrind_test(spill 49152 lowering_tests "Spill.*:TooLargeForSharedMemory.*")
spillway_add_oclgrind_test(stock_schedules 49152 lowering_tests "StockSchedule.*:OtherApis.GiveTheRightValues")
spillway_add_oclgrind_test(threads 49152 lowering_tests "Threads.*:Accumulators.*")
spillway_add_oclgrind_test(property 49152 lowering_tests "Property.*")
set_tests_properties(oclgrind.property PROPERTIES ENVIRONMENT SPILLWAY_FIRST_SEED=1000)
spillway_make_long(oclgrind.property)
