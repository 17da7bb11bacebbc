# Built only by scripts/bench.sh, which installs the peers into the virtual environment SPILLWAY_PEERS, and
# oneDNN beside it.
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(OpenMP REQUIRED)
file(GLOB wheels "${SPILLWAY_PEERS}/lib/python3*/site-packages")

foreach (way IN ITEMS native avx2)
    set(flags_native -march=native)
    set(flags_avx2 -march=haswell -mtune=native)
    add_executable(bench_peers_${way} EXCLUDE_FROM_ALL dense_limits.cpp main.cpp)
    target_link_libraries(bench_peers_${way} PRIVATE spillway_bench CLI11::CLI11 ${CMAKE_DL_LIBS})
    target_link_options(bench_peers_${way} PRIVATE "LINKER:--export-dynamic-symbol=mkl_serv_*")
    target_compile_definitions(bench_peers_${way} PRIVATE SPILLWAY_EIGEN="eigen_${way}")
    target_compile_options(bench_peers_${way} PRIVATE ${flags_${way}} -ffp-contract=fast)
    spillway_set_warnings(bench_peers_${way})
    add_dependencies(bench_peers_${way} peer_eigen_${way} peer_mkl peer_mkl_dense peer_onednn peer_torch)

    add_library(peer_eigen_${way} MODULE EXCLUDE_FROM_ALL eigen.cpp)
    target_link_libraries(peer_eigen_${way} PRIVATE spillway_bench Eigen3::Eigen OpenMP::OpenMP_CXX)
    target_compile_options(peer_eigen_${way} PRIVATE ${flags_${way}} -ffp-contract=fast)
endforeach ()

function(spillway_add_peer name headers)
    add_library(peer_${name} MODULE EXCLUDE_FROM_ALL ${name}.cpp)
    target_include_directories(peer_${name} SYSTEM PRIVATE "${headers}")
    target_link_libraries(peer_${name} PRIVATE spillway_bench ${ARGN})
    # An RPATH, unlike a RUNPATH, also serves the libraries that these load.
    target_link_options(peer_${name} PRIVATE "LINKER:--no-as-needed,--disable-new-dtags")
    spillway_set_warnings(peer_${name})
endfunction()

set(mkl "${SPILLWAY_PEERS}/lib/libmkl")
foreach (name IN ITEMS mkl mkl_dense)
    spillway_add_peer(${name} "${SPILLWAY_PEERS}/include" "${mkl}_intel_lp64.so.3" "${mkl}_gnu_thread.so.3"
                      "${mkl}_core.so.3" OpenMP::OpenMP_CXX)
endforeach ()
cmake_path(REPLACE_FILENAME SPILLWAY_PEERS onednn OUTPUT_VARIABLE onednn)
spillway_add_peer(onednn "${onednn}/include" "${onednn}/lib/libdnnl.so" "${onednn}/lib/libgomp.so.1")
spillway_add_peer(torch "${wheels}/torch/include" "${wheels}/torch/lib/libtorch_cpu.so" "${wheels}/torch/lib/libc10.so")
set_target_properties(peer_torch PROPERTIES CXX_STANDARD 20)
