file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md"
     "${PROJECT_SOURCE_DIR}/docs/internals/*.md")
add_custom_command(OUTPUT readme.cpp examples.cpp DEPENDS extract.py ${pages}
                   COMMAND "${SPILLWAY_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/extract.py" readme.cpp examples.cpp ${pages})
add_custom_target(docs_sources DEPENDS readme.cpp examples.cpp)
spillway_add_test_program(docs_examples examples.cpp)
add_dependencies(docs_examples docs_sources)
target_link_libraries(docs_examples PRIVATE Spillway::SparseFuncs)
spillway_add_python_test(docs test_docs.py SPILLWAY_EXAMPLES=$<TARGET_FILE:docs_examples>)

# Oclgrind has a GPU's limits: 48 KB, and 1,024 threads.
spillway_add_test_program(readme_example readme.cpp)
add_dependencies(readme_example docs_sources)
target_link_libraries(readme_example PRIVATE Spillway::Schedule)
spillway_add_test(oclgrind.readme "${PROJECT_SOURCE_DIR}/test/under_oclgrind.sh" 49152 $<TARGET_FILE:readme_example>)
set_tests_properties(oclgrind.readme PROPERTIES PASS_REGULAR_EXPRESSION "^5024\n$")
