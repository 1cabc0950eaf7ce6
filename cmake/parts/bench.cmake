# bench/run.py compiles the benchmarks itself, alike for every library. These targets, bench.NAME, are built only on
# request; they give the linters each file's command.
list(GET WEFT_ABIS 0 bench_abi)
file(GLOB benchmarks CONFIGURE_DEPENDS bench/*.c)
foreach(source IN LISTS benchmarks)
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench.${name} EXCLUDE_FROM_ALL ${source})
  target_compile_options(bench.${name} PRIVATE -O3)
  target_link_libraries(bench.${name} PRIVATE weft_${bench_abi} m pthread)
  set_target_properties(bench.${name} PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench)
endforeach()
