# A toolchain file for Debian's cross compiler. The tests run under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(WEFT_GFORTRAN aarch64-linux-gnu-gfortran CACHE FILEPATH "The gfortran that compiles the modules")
set(WEFT_EMULATOR "qemu-aarch64 -L /usr/aarch64-linux-gnu" CACHE STRING "A command through which the C tests run")
