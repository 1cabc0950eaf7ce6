# The other libraries that programs built for Open MPI load, and the links through which mpiexec's ranks find them.

if(NOT "openmpi" IN_LIST WEFT_ABIS)
  return()
endif()

# Nothing in the library calls it, so the linker would leave it in the archive.
target_link_options(weft_openmpi PRIVATE LINKER:--undefined=ompi_op_set_cxx_callback)

add_library(weft_cxx_openmpi SHARED bindings/cxx/openmpi.c)
target_include_directories(weft_cxx_openmpi PRIVATE src)
target_compile_options(weft_cxx_openmpi PRIVATE -fvisibility=hidden)
target_link_libraries(weft_cxx_openmpi PUBLIC weft_openmpi)
set_target_properties(weft_cxx_openmpi PROPERTIES
  OUTPUT_NAME mpi_cxx
  SOVERSION 40
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${WEFT_LIB_openmpi}
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $ORIGIN)
install(TARGETS weft_cxx_openmpi DESTINATION ${WEFT_LIB_openmpi})

weft_link(lib/weft/standard/libmpi.so.40 ../openmpi/libmpi.so.40)
weft_link(lib/weft/standard/libmpi_cxx.so.40 ../openmpi/libmpi_cxx.so.40)

# One library serves all three Fortran interfaces.
if(TARGET weft_fortran_openmpi)
  target_sources(weft_fortran_openmpi PRIVATE src/abi/ompi/addresses.c)
  foreach(name mpifh usempi_ignore_tkr usempif08)
    weft_link(lib/weft/standard/libmpi_${name}.so.40 ../openmpi/libmpi_mpifh.so.40)
  endforeach()
endif()
