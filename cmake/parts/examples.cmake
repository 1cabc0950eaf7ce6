# Each examples/NAME.c becomes examples/NAME in the build folder. They are not installed.
list(GET WEFT_ABIS 0 example_abi)
file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
foreach(source IN LISTS examples)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example.${name} ${source})
  target_link_libraries(example.${name} PRIVATE weft_${example_abi} m pthread)
  set_target_properties(example.${name} PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/examples)
endforeach()
