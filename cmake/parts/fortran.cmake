# libmpifort, mpif.h and the modules, for each ABI. Defines the targets weft_fortran_ABI, if there is a gfortran.
# Only one file is Fortran and it needs no run-time library, so CMake's support for the language stays off.

set(WEFT_FORTRAN_NAME_standard mpifort)
set(WEFT_FORTRAN_NAME_mpich mpifort)
set(WEFT_FORTRAN_NAME_openmpi mpi_mpifh)
option(WEFT_FORTRAN "Build the Fortran bindings if there is a gfortran" ON)
find_program(WEFT_GFORTRAN NAMES $ENV{FC} gfortran DOC "The gfortran that compiles the modules")
if(NOT WEFT_FORTRAN OR WEFT_SANITIZE)
  return()
endif()
execute_process(COMMAND ${WEFT_GFORTRAN} --version OUTPUT_VARIABLE fortran_version ERROR_QUIET)
if(NOT fortran_version MATCHES "^GNU Fortran [^\n]* [1-9][0-9]\\.")
  message(STATUS "No Fortran bindings: they need gfortran 10 or later, and WEFT_GFORTRAN is ${WEFT_GFORTRAN}")
  return()
endif()

set(fortran ${CMAKE_SOURCE_DIR}/bindings/fortran)
file(GLOB fortran_sources CONFIGURE_DEPENDS ${fortran}/*.c)
file(GLOB fortran_includes CONFIGURE_DEPENDS ${fortran}/*.inc)

foreach(abi IN LISTS WEFT_ABIS)
  set(generated ${CMAKE_BINARY_DIR}/generated/${abi}/fortran)
  set(headers ${CMAKE_BINARY_DIR}/${WEFT_INCLUDE_${abi}})
  set(parts_of_modules integers commons classic_handles classic_interfaces f08_types f08_handles f08_interfaces)
  list(TRANSFORM parts_of_modules REPLACE ".+" "${generated}/\\0.inc")
  add_custom_command(
    OUTPUT ${generated}/stamp
    BYPRODUCTS ${generated}/shims.c ${parts_of_modules} ${headers}/mpif.h ${headers}/sized-reals/mpif.h
    COMMAND Python3::Interpreter -B -m generator.fortran ${abi} ${generated}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${generated}/mpif.h ${headers}/mpif.h
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${generated}/sized-reals/mpif.h ${headers}/sized-reals/mpif.h
    COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
    DEPENDS ${chapters} ${generator_inputs} ${fortran_includes}
    WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/spec
    COMMENT "Generating the Fortran bindings for the ${abi} ABI"
    VERBATIM)
  add_custom_command(
    OUTPUT ${generated}/modules.o
    BYPRODUCTS ${headers}/mpi.mod ${headers}/mpi_f08.mod
    COMMAND ${WEFT_GFORTRAN} -O1 -fPIC -ffree-line-length-none -I. -c ${fortran}/modules.f90
    COMMAND ${CMAKE_COMMAND} -E copy_if_different mpi.mod mpi_f08.mod ${headers}
    DEPENDS ${fortran}/modules.f90 ${parts_of_modules} ${fortran_includes}
    WORKING_DIRECTORY ${generated}
    COMMENT "Compiling the Fortran modules for the ${abi} ABI"
    VERBATIM)

  set(library weft_fortran_${abi})
  add_library(${library} SHARED ${fortran_sources} ${generated}/shims.c ${generated}/modules.o ${generated}/stamp)
  set_source_files_properties(${generated}/shims.c PROPERTIES COMPILE_OPTIONS "-O1;-g0")
  target_include_directories(${library} PRIVATE src ${fortran} ${generated}/.. ${generated}/../private)
  target_compile_options(${library} PRIVATE -fvisibility=hidden -fno-plt)
  target_link_libraries(${library} PUBLIC weft_${abi})
  target_link_options(${library} PRIVATE LINKER:--version-script=${fortran}/exports.map LINKER:-z,defs)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME ${WEFT_FORTRAN_NAME_${abi}}
    SOVERSION ${WEFT_SOVERSION_${abi}}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${WEFT_LIB_${abi}}
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH $ORIGIN)
  install(TARGETS ${library} DESTINATION ${WEFT_LIB_${abi}})
  install(FILES ${headers}/mpif.h ${headers}/mpi.mod ${headers}/mpi_f08.mod DESTINATION ${WEFT_INCLUDE_${abi}})
  install(FILES ${headers}/sized-reals/mpif.h DESTINATION ${WEFT_INCLUDE_${abi}}/sized-reals)
endforeach()
