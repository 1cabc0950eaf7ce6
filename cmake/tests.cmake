# Finds the tests under tests/AREA/. tests/README.md describes their three forms. The target tests.AREA builds what the
# C tests of one area need.

separate_arguments(emulator UNIX_COMMAND "${WEFT_EMULATOR}")

# Sets `result` to the text after each "// KEY:" or "# KEY:" line of a test.
function(weft_test_notes source key result)
  file(STRINGS ${source} lines REGEX "^(//|#) ${key}:")
  list(TRANSFORM lines REPLACE "^(//|#) ${key}: *" "")
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

# A sanitizer's build runs the C tests, except those that opt out; ThreadSanitizer's only those with threads.
function(weft_test_is_wanted source result)
  weft_test_notes(${source} sanitizers sanitizers)
  if((WEFT_SANITIZE AND sanitizers MATCHES "^none") OR (WEFT_SANITIZE STREQUAL "thread" AND NOT sanitizers MATCHES "thread"))
    set(${result} FALSE PARENT_SCOPE)
  else()
    set(${result} TRUE PARENT_SCOPE)
  endif()
endfunction()

function(weft_test_program target source library)
  add_executable(${target} ${source})
  target_include_directories(${target} PRIVATE tests ${CMAKE_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -O1)
  target_link_libraries(${target} PRIVATE ${library} m pthread)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  string(REGEX MATCH "^[^.]+" area ${target})
  if(NOT TARGET tests.${area})
    add_custom_target(tests.${area})
  endif()
  add_dependencies(tests.${area} ${target} mpiexec)
endfunction()

function(weft_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
  if(WEFT_SANITIZE)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT
      LSAN_OPTIONS=print_suppressions=0:suppressions=${CMAKE_SOURCE_DIR}/tests/net/helpers/leaks.txt)
  endif()
endfunction()

# One job for each "// run: [SETTING=VALUE ...] [LAUNCHER FLAGS ...] -n RANKS" line.
function(weft_add_jobs name target runs)
  if(CMAKE_CROSSCOMPILING)
    # mpiexec starts agents without the emulator, and the other architecture has no libfabric here.
    list(FILTER runs EXCLUDE REGEX "--split-nodes|--replicas")
  endif()
  foreach(run IN LISTS runs)
    separate_arguments(words UNIX_COMMAND "${run}")
    set(settings ${words})
    list(FILTER settings INCLUDE REGEX "^[A-Z_]+=")
    list(FILTER words EXCLUDE REGEX "^[A-Z_]+=")
    string(REGEX REPLACE "[^A-Za-z0-9_]+" "." label "${run}")
    string(REGEX REPLACE "^\\." "" label "${label}")
    weft_add_test(${name}.${label} env ${settings} ${emulator} ${CMAKE_BINARY_DIR}/bin/mpiexec ${words}
                  ${emulator} $<TARGET_FILE:${target}>)
  endforeach()
endfunction()

file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
list(GET WEFT_ABIS 0 first_abi)
file(GLOB c_tests CONFIGURE_DEPENDS tests/*/*.c)
foreach(source IN LISTS c_tests)
  string(REGEX REPLACE ".*/([^/]+)/([^/]+)\\.c" "\\1.\\2" name ${source})
  weft_test_notes(${source} run runs)
  weft_test_is_wanted(${source} wanted)
  if(NOT wanted)
    continue()
  elseif(name MATCHES "\\.unit_")
    weft_test_program(${name} ${source} weft_core_${first_abi})
    weft_add_test(${name} ${emulator} $<TARGET_FILE:${name}>)
    continue()
  endif()
  weft_test_program(${name} ${source} weft_${first_abi})
  weft_add_jobs(${name} ${name} "${runs}")
  # The ABIs share all logic, so the second one repeats only the first job of each program.
  if(runs AND "mpich" IN_LIST WEFT_ABIS AND NOT first_abi STREQUAL "mpich")
    list(GET runs 0 first_run)
    weft_test_program(${name}.mpich ${source} weft_mpich)
    weft_add_jobs(${name}.mpich ${name}.mpich "${first_run}")
  endif()
endforeach()

if(NOT WEFT_SANITIZE AND NOT emulator)
  file(GLOB python_tests CONFIGURE_DEPENDS tests/*/test_*.py)
  foreach(source IN LISTS python_tests)
    string(REGEX REPLACE ".*/([^/]+)/test_([^/]+)\\.py" "\\1.\\2" name ${source})
    weft_add_test(${name} env TEST_BUILD=${CMAKE_BINARY_DIR} PYTHONPATH=${CMAKE_SOURCE_DIR}/tests/support
                  ${Python3_EXECUTABLE} -B ${source})
  endforeach()
endif()
