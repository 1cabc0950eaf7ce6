# With WEFT_FUZZ the tests of tests/fuzz are linked with clang's libFuzzer, and the library's code guides them.

option(WEFT_FUZZ "Build the fuzzers for libFuzzer" OFF)

function(weft_guide_fuzzers)
  list(GET WEFT_ABIS 0 abi)
  target_compile_options(weft_base PRIVATE -fsanitize=fuzzer-no-link)
  target_compile_options(weft_core_${abi} PUBLIC -fsanitize=fuzzer-no-link)
  get_directory_property(fuzzers BUILDSYSTEM_TARGETS)
  list(FILTER fuzzers INCLUDE REGEX "^fuzz\\.")
  foreach(fuzzer IN LISTS fuzzers)
    target_compile_definitions(${fuzzer} PRIVATE FUZZ_IS_GUIDED)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  endforeach()
endfunction()

if(WEFT_FUZZ)
  # The tests are found after the parts.
  cmake_language(DEFER CALL weft_guide_fuzzers)
endif()
