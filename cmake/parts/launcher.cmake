# mpiexec, and mpirun as another name for it.

file(GLOB launcher_sources CONFIGURE_DEPENDS launcher/*.c launcher/*/*.c)
list(FILTER launcher_sources EXCLUDE REGEX "/abi/audit\\.c$") # a module of its own
add_executable(mpiexec ${launcher_sources} src/boot/job.c src/boot/map.c src/boot/cores.c src/boot/overview.c
  src/boot/deadlock.c src/boot/topology.c src/boot/complaint.c)
target_include_directories(mpiexec PRIVATE ${CMAKE_SOURCE_DIR})
target_link_libraries(mpiexec PRIVATE weft_base)
target_compile_options(mpiexec PRIVATE -Wmissing-prototypes)
set_target_properties(mpiexec PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
install(TARGETS mpiexec DESTINATION bin)

# Makes the symbolic link `path` in the build folder and in the installation.
function(weft_link path target)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/${folder})
  file(CREATE_LINK ${target} ${CMAKE_BINARY_DIR}/${path} SYMBOLIC)
  install(FILES ${CMAKE_BINARY_DIR}/${path} DESTINATION ${folder})
endfunction()

weft_link(bin/mpirun mpiexec)
# mpiexec adds this folder to the ranks' library path.
weft_link(lib/weft/standard/libmpi_abi.so.1 ../../libmpi_abi.so.1)

# A debugger reads the MPIR interface by its types, and by its names even if mpiexec has been stripped.
set_property(SOURCE launcher/debugger.c APPEND PROPERTY COMPILE_OPTIONS -g2)
file(CONFIGURE OUTPUT generated/mpir.list CONTENT "{ MPIR_*; };\n")
target_link_options(mpiexec PRIVATE LINKER:--dynamic-list=${CMAKE_BINARY_DIR}/generated/mpir.list)
