# What the tests of GPU buffers load: a stand-in for the CUDA driver, and the library that moves other tests' buffers.

if(NOT WEFT_TESTS)
  return()
endif()

function(weft_gpu_helper target)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PRIVATE tests ${CMAKE_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -O1)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/cuda)
  add_dependencies(tests.gpu ${target})
endfunction()

add_custom_target(tests.gpu)
set(helpers ${CMAKE_SOURCE_DIR}/tests/gpu/helpers)
weft_gpu_helper(gpu.stand_in ${helpers}/contexts.c ${helpers}/memory.c ${helpers}/streams.c)
set_target_properties(gpu.stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET hidden)

if("standard" IN_LIST WEFT_ABIS AND NOT WEFT_SANITIZE)
  set(wrappers ${CMAKE_BINARY_DIR}/generated/gpu_wrappers.c)
  add_custom_command(
    OUTPUT ${wrappers}
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${CMAKE_SOURCE_DIR}/spec
            ${Python3_EXECUTABLE} -B ${helpers}/wrappers.py ${wrappers}
    DEPENDS ${helpers}/wrappers.py ${chapters} ${generator_inputs}
    VERBATIM)
  weft_gpu_helper(gpu.mirror ${helpers}/mirror.c ${wrappers})
  target_link_libraries(gpu.mirror PRIVATE weft_standard)
  target_link_options(gpu.mirror PRIVATE LINKER:-Bsymbolic)
  set_target_properties(gpu.mirror PROPERTIES OUTPUT_NAME mirror)
endif()
