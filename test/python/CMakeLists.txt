# The tests import the package as it is installed, from the libraries that are already built.
set(site "${PROJECT_BINARY_DIR}/site-packages")
spillway_add_cuda_test(python "${SPILLWAY_TEST_PYTHON}" ${pytest} "${CMAKE_CURRENT_SOURCE_DIR}/test_cuda.py")
spillway_add_test(python "${SPILLWAY_TEST_PYTHON}" ${pytest} "${CMAKE_CURRENT_SOURCE_DIR}"
                  "--ignore=${CMAKE_CURRENT_SOURCE_DIR}/test_cuda.py")
# Many tests start a Python, and without bytecode each would take 7 seconds to compile PyTorch and Transformers again.
set(environment "PYTHONPATH=${site}" OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=
                "PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/bytecode")
set_tests_properties(python cuda.python PROPERTIES ENVIRONMENT "${environment}")
set_tests_properties(python PROPERTIES COST 100 TIMEOUT 1500)

spillway_add_test(python.oldest_pytorch "${CMAKE_CURRENT_SOURCE_DIR}/oldest_pytorch_test.sh" "${PROJECT_BINARY_DIR}")
set_tests_properties(python.oldest_pytorch PROPERTIES ENVIRONMENT "${environment}")
spillway_make_long(python.oldest_pytorch)

spillway_add_test(python.wheel "${CMAKE_CURRENT_SOURCE_DIR}/wheel_test.sh" "${SPILLWAY_TEST_PYTHON}")
spillway_make_long(python.wheel)
