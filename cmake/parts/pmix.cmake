# PMIx's headers, with which the library can join jobs of PMIx launchers. It loads libpmix only under those.

find_path(WEFT_PMIX_INCLUDE pmix.h
          HINTS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include
          DOC "The folder with pmix.h")
if(WEFT_PMIX_INCLUDE)
  # After the system's folders, since it may be one of them or hold another MPI's headers.
  set_property(SOURCE src/boot/pmi/pmix_client.c APPEND PROPERTY COMPILE_OPTIONS -idirafter${WEFT_PMIX_INCLUDE})
else()
  message(STATUS "pmix.h was not found, so Weft will not run under PMIx launchers")
endif()
foreach(abi IN LISTS WEFT_ABIS)
  target_link_libraries(weft_core_${abi} PUBLIC ${CMAKE_DL_LIBS})
endforeach()
