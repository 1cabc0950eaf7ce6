# The reduction loops are left to the vectoriser, and must round alike in every kernel set.
set_source_files_properties(src/type/kernels/reduce.c PROPERTIES COMPILE_OPTIONS "-ftree-vectorize;-ffp-contract=off")
