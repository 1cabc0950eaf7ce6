# The compiler wrappers, the pkg-config files and weft-info.

function(weft_wrapper wrapper language option variable default header)
  configure_file(tools/wrapper.sh.in bin/${wrapper} @ONLY FILE_PERMISSIONS
                 OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${CMAKE_BINARY_DIR}/bin/${wrapper} DESTINATION bin)
endfunction()

weft_wrapper(mpicc C cc CC cc mpi.h)
weft_wrapper(mpicxx C++ cxx CXX c++ mpi.h)
weft_link(bin/mpic++ mpicxx)
# Meson would otherwise take another MPI's wrapper of this name. Where case is ignored, the name is mpicc's.
if(IS_SYMLINK ${CMAKE_BINARY_DIR}/bin/mpiCC OR NOT EXISTS ${CMAKE_BINARY_DIR}/bin/mpiCC)
  weft_link(bin/mpiCC mpicxx)
endif()

function(weft_package name description flags libraries)
  configure_file(tools/weft.pc.in lib/pkgconfig/${name}.pc @ONLY)
  install(FILES ${CMAKE_BINARY_DIR}/lib/pkgconfig/${name}.pc DESTINATION lib/pkgconfig)
endfunction()

weft_package(weft "C and C++" "" -lmpi_abi)

list(GET WEFT_ABIS 0 any_abi)
if(TARGET weft_fortran_${any_abi})
  weft_wrapper(mpifort Fortran fc FC ${WEFT_GFORTRAN} mpif.h)
  weft_link(bin/mpif90 mpifort)
  weft_link(bin/mpif77 mpifort)
  weft_package(weft-fort Fortran " -fallow-argument-mismatch" "-lmpifort -lmpi_abi")
endif()

list(JOIN WEFT_ABIS ", " abi_names)
add_executable(weft-info tools/weft-info.c src/boot/cores.c src/boot/topology.c
  src/transport/net/choice.c src/transport/net/offers.c src/transport/ofi/load.c)
target_compile_definitions(weft-info PRIVATE "WEFT_ABIS=\"${abi_names}\"")
target_link_libraries(weft-info PRIVATE weft_base weft_libfabric)
set_target_properties(weft-info PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
install(TARGETS weft-info DESTINATION bin)
