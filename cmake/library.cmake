# The library, compiled once for each ABI. Defines the targets weft_base, weft_core_ABI and weft_ABI.

set(WEFT_FOLDER_standard standard)
set(WEFT_LIB_standard lib)
set(WEFT_INCLUDE_standard include)
set(WEFT_NAME_standard mpi_abi)
set(WEFT_SOVERSION_standard 1)
set(WEFT_FOLDER_mpich mpich)
set(WEFT_LIB_mpich lib/weft/mpich)
set(WEFT_INCLUDE_mpich lib/weft/mpich/include)
set(WEFT_NAME_mpich mpi)
set(WEFT_SOVERSION_mpich 12)
set(WEFT_FOLDER_openmpi ompi)
set(WEFT_LIB_openmpi lib/weft/openmpi)
set(WEFT_INCLUDE_openmpi lib/weft/openmpi/include)
set(WEFT_NAME_openmpi mpi)
set(WEFT_SOVERSION_openmpi 40)

function(weft_library_code target)
  target_include_directories(${target} PUBLIC src)
  target_compile_definitions(${target} PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
  target_compile_options(${target} PRIVATE -fPIC -fvisibility=hidden -fno-plt -Wmissing-prototypes)
endfunction()

# Code that does not depend on the ABI is compiled only once.
file(GLOB_RECURSE base_sources CONFIGURE_DEPENDS src/base/*.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/type/kernels/*.c)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM core_sources ${base_sources} ${kernel_sources})
list(FILTER core_sources EXCLUDE REGEX "/src/abi/[^/]+/[^/]+$")
add_library(weft_base STATIC ${base_sources})
add_library(weft_kernels STATIC ${kernel_sources} src/base/bytes.c src/base/os/cpu.c)
weft_library_code(weft_base)
weft_library_code(weft_kernels)
# For the unwinder in base/os/site.c, which must not add a library to load.
target_link_options(weft_base INTERFACE -static-libgcc)
if(WEFT_COVERAGE)
  target_sources(weft_base PRIVATE cmake/coverage_exit.c)
  target_link_options(weft_base INTERFACE LINKER:--wrap=_exit)
endif()

file(GLOB chapters CONFIGURE_DEPENDS spec/functions/*.spec)
file(GLOB generator_inputs CONFIGURE_DEPENDS spec/*.txt spec/generator/*.py)

foreach(abi IN LISTS WEFT_ABIS)
  set(generated ${CMAKE_BINARY_DIR}/generated/${abi})
  set(header ${CMAKE_BINARY_DIR}/${WEFT_INCLUDE_${abi}}/mpi.h)
  list(TRANSFORM chapters REPLACE ".*/(.*)\\.spec" "${generated}/entry_\\1.c" OUTPUT_VARIABLE entries)
  add_custom_command(
    OUTPUT ${generated}/stamp
    BYPRODUCTS ${entries} ${generated}/mpi_types.h ${generated}/predefined.h ${generated}/exports.map ${header}
               ${generated}/buffer_names.h
    COMMAND Python3::Interpreter -B -m generator ${abi} ${generated}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${generated}/public/mpi.h ${header}
    COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
    DEPENDS ${chapters} ${generator_inputs}
    WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/spec
    COMMENT "Generating the interface for the ${abi} ABI"
    VERBATIM)
  add_custom_target(weft_generate_${abi} DEPENDS ${generated}/stamp)

  file(GLOB abi_sources CONFIGURE_DEPENDS src/abi/${WEFT_FOLDER_${abi}}/*.c)
  add_library(weft_core_${abi} STATIC ${core_sources} ${abi_sources})
  weft_library_code(weft_core_${abi})
  # A wide load of what was just stored in narrow pieces waits for every earlier store, and in a send that means
  # waiting for the other core. So the compiler must not merge neighbouring fields into vectors.
  target_compile_options(weft_core_${abi} PUBLIC -fno-tree-slp-vectorize)
  target_include_directories(weft_core_${abi} PUBLIC ${generated})
  target_link_libraries(weft_core_${abi} PUBLIC weft_kernels weft_base)
  add_dependencies(weft_core_${abi} weft_generate_${abi})

  add_library(weft_${abi} SHARED ${entries})
  target_compile_options(weft_${abi} PRIVATE -fvisibility=hidden -fno-plt)
  target_link_libraries(weft_${abi} PRIVATE weft_core_${abi})
  target_include_directories(weft_${abi} INTERFACE ${CMAKE_BINARY_DIR}/${WEFT_INCLUDE_${abi}})
  target_link_options(weft_${abi} PRIVATE LINKER:--version-script=${generated}/exports.map LINKER:-z,nodelete)
  if(NOT WEFT_SANITIZE)
    target_link_options(weft_${abi} PRIVATE LINKER:-z,defs)
  endif()
  set_target_properties(weft_${abi} PROPERTIES
    OUTPUT_NAME ${WEFT_NAME_${abi}}
    SOVERSION ${WEFT_SOVERSION_${abi}}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${WEFT_LIB_${abi}})
  install(TARGETS weft_${abi} DESTINATION ${WEFT_LIB_${abi}})
  install(FILES ${header} DESTINATION ${WEFT_INCLUDE_${abi}})
endforeach()

file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
file(CREATE_LINK libmpi_abi.so.1 ${CMAKE_BINARY_DIR}/lib/libmpi.so SYMBOLIC)
install(FILES ${CMAKE_BINARY_DIR}/lib/libmpi.so DESTINATION lib)
