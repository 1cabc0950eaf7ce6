# What `mpiexec --abi` needs: a module for the dynamic loader, for each ABI.

foreach(abi IN LISTS WEFT_ABIS)
  add_library(redirect_${abi} MODULE launcher/abi/audit.c)
  target_include_directories(redirect_${abi} PRIVATE src)
  target_compile_definitions(redirect_${abi} PRIVATE REDIRECT_${abi} MODULE_NAME="redirect-${abi}.so")
  # It must need no other library, not even libc.
  target_compile_options(redirect_${abi} PRIVATE -fvisibility=hidden -fno-sanitize=all -fno-builtin -fno-stack-protector
                         $<$<BOOL:${WEFT_COVERAGE}>:-fno-profile-arcs -fno-test-coverage>)
  target_link_options(redirect_${abi} PRIVATE -fno-sanitize=all -nostdlib LINKER:-z,defs)
  if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
    # For syscall().
    target_link_libraries(redirect_${abi} PRIVATE c)
  endif()
  set_target_properties(redirect_${abi} PROPERTIES
    PREFIX ""
    OUTPUT_NAME redirect-${abi}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/weft)
  install(TARGETS redirect_${abi} DESTINATION lib/weft)
  add_dependencies(mpiexec redirect_${abi})
endforeach()
