file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
add_custom_command(OUTPUT examples.cpp DEPENDS extract.py ${pages}
                   COMMAND "${SPILLWAY_TEST_PYTHON}" "${CMAKE_CURRENT_SOURCE_DIR}/extract.py" examples.cpp ${pages})
spillway_add_test_program(docs_examples examples.cpp)
target_link_libraries(docs_examples PRIVATE Spillway::SparseFuncs)
spillway_add_python_test(docs test_docs.py SPILLWAY_EXAMPLES=$<TARGET_FILE:docs_examples>)
