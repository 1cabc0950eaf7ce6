# The compiler wrappers, the pkg-config file and weft-info.

function(weft_wrapper wrapper language option variable default)
  configure_file(tools/wrapper.sh.in bin/${wrapper} @ONLY FILE_PERMISSIONS
                 OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${CMAKE_BINARY_DIR}/bin/${wrapper} DESTINATION bin)
endfunction()

weft_wrapper(mpicc C cc CC cc)
weft_wrapper(mpicxx C++ cxx CXX c++)
weft_link(bin/mpic++ mpicxx)

configure_file(tools/weft.pc.in lib/pkgconfig/weft.pc @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/lib/pkgconfig/weft.pc DESTINATION lib/pkgconfig)

list(JOIN WEFT_ABIS ", " abi_names)
add_executable(weft-info tools/weft-info.c src/boot/cores.c)
target_compile_definitions(weft-info PRIVATE "WEFT_ABIS=\"${abi_names}\"")
target_link_libraries(weft-info PRIVATE weft_base)
set_target_properties(weft-info PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
install(TARGETS weft-info DESTINATION bin)
