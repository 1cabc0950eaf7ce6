# The library that mpiexec preloads into replicas. It goes into programs that have no sanitizer.

file(GLOB preload_sources CONFIGURE_DEPENDS launcher/replica/preload/*.c)
add_library(replica_preload MODULE ${preload_sources})
target_include_directories(replica_preload PRIVATE src ${CMAKE_SOURCE_DIR})
target_compile_options(replica_preload PRIVATE -fvisibility=hidden -fno-sanitize=all -U_FORTIFY_SOURCE)
# Its constructor names the main thread, before those of other libraries can ask for anything.
target_link_options(replica_preload PRIVATE -fno-sanitize=all -static-libgcc LINKER:-z,initfirst LINKER:-z,defs)
target_link_libraries(replica_preload PRIVATE ${CMAKE_DL_LIBS} pthread)
set_target_properties(replica_preload PROPERTIES
  PREFIX ""
  OUTPUT_NAME replica
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/weft)
add_dependencies(mpiexec replica_preload)
install(TARGETS replica_preload DESTINATION lib/weft)
