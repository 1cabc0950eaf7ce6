# mpi-ext.h lies beside the mpi.h of each ABI.
foreach(abi IN LISTS WEFT_ABIS)
  configure_file(include/mpi-ext.h ${WEFT_INCLUDE_${abi}}/mpi-ext.h COPYONLY)
  install(FILES include/mpi-ext.h DESTINATION ${WEFT_INCLUDE_${abi}})
endforeach()
