# libfabric: only its headers are needed to build, since the library loads it when a job has several nodes.

find_path(WEFT_LIBFABRIC_INCLUDE rdma/fabric.h HINTS /usr/include DOC "The folder with libfabric's rdma/fabric.h")
if(NOT WEFT_LIBFABRIC_INCLUDE)
  message(FATAL_ERROR "libfabric's headers were not found. Install them (Debian's libfabric-dev), or set "
                      "WEFT_LIBFABRIC_INCLUDE to the folder with rdma/fabric.h")
endif()
# After the system's folders, since it may be one of them or hold another MPI's headers.
add_library(weft_libfabric INTERFACE)
target_compile_options(weft_libfabric INTERFACE -idirafter${WEFT_LIBFABRIC_INCLUDE})
target_link_libraries(weft_libfabric INTERFACE ${CMAKE_DL_LIBS})
foreach(abi IN LISTS WEFT_ABIS)
  target_link_libraries(weft_core_${abi} PUBLIC weft_libfabric)
endforeach()

find_library(WEFT_LIBFABRIC NAMES libfabric.so.1 HINTS ${WEFT_LIBFABRIC_INCLUDE}/../lib DOC "libfabric, for the tests")
if(WEFT_TESTS AND WEFT_LIBFABRIC)
  set(helpers ${CMAKE_SOURCE_DIR}/tests/net/helpers)
  add_library(net.strict SHARED ${helpers}/strict.c)
  target_compile_definitions(net.strict PRIVATE REAL_LIBFABRIC="${WEFT_LIBFABRIC}")
  target_link_options(net.strict PRIVATE LINKER:--version-script=${helpers}/strict.map)
  set_target_properties(net.strict PROPERTIES
    OUTPUT_NAME fabric SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/strict)
  add_executable(net.stranger ${helpers}/stranger.c src/transport/ofi/load.c src/transport/net/choice.c)
  target_link_libraries(net.stranger PRIVATE weft_base)
  set_target_properties(net.stranger PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  add_custom_target(tests.net)
  foreach(helper net.strict net.stranger)
    target_include_directories(${helper} PRIVATE src tests)
    target_link_libraries(${helper} PRIVATE weft_libfabric)
    add_dependencies(tests.net ${helper})
  endforeach()
endif()
