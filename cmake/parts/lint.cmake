# The linters, as tests named lint.CHECK.

if(WEFT_TESTS AND NOT WEFT_SANITIZE)
  set(checks tidy format flake8 mypy layers structure notes)
  file(GLOB_RECURSE java_sources bindings/*.java)
  if(java_sources)
    list(APPEND checks java)
  endif()
  foreach(check IN LISTS checks)
    add_test(NAME lint.${check}
             COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_SOURCE_DIR}/scripts/lint.py ${check} ${CMAKE_BINARY_DIR})
  endforeach()
  # It keeps every core busy by itself.
  set_tests_properties(lint.tidy PROPERTIES RUN_SERIAL ON)
endif()
