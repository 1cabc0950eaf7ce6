# The reduction loops are left to the vectoriser, and must round alike in every kernel set.
set(reduce_options -ffp-contract=off)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  list(APPEND reduce_options -ftree-vectorize -fvect-cost-model=dynamic)
endif()
set_source_files_properties(src/type/kernels/reduce.c PROPERTIES COMPILE_OPTIONS "${reduce_options}")
