# weft/typed.h is all source, and goes beside the mpi.h of each ABI.
file(GLOB_RECURSE typed_headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR}/include include/weft/*.h)
foreach(abi IN LISTS WEFT_ABIS)
  foreach(header IN LISTS typed_headers)
    configure_file(include/${header} ${WEFT_INCLUDE_${abi}}/${header} COPYONLY)
  endforeach()
  install(DIRECTORY include/weft DESTINATION ${WEFT_INCLUDE_${abi}})
endforeach()
