# weft.jar, its native library and its launchers, if there is a JDK. The target weft_java builds them.

option(WEFT_JAVA "Build the Java binding if a JDK is present" ON)
if(NOT WEFT_JAVA OR WEFT_SANITIZE OR NOT "standard" IN_LIST WEFT_ABIS)
  return()
endif()

# FindJNI also wants the windowing libraries, which a headless JDK lacks.
find_package(Java 17 QUIET COMPONENTS Development)
if(Java_FOUND)
  file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
  get_filename_component(jdk ${javac}/../.. ABSOLUTE)
endif()
if(NOT Java_FOUND OR NOT EXISTS ${jdk}/include/jni.h OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(STATUS "The Java binding is left out: it needs a 64-bit JDK 17 or later")
  return()
endif()

# mpiexec puts this folder on the library path, so even a copy of the jar finds the library.
set(jni_folder lib/weft/standard)
file(GLOB jni_sources CONFIGURE_DEPENDS bindings/java/native/*.c)
add_library(weft_jni MODULE ${jni_sources})
target_include_directories(weft_jni SYSTEM PRIVATE ${jdk}/include ${jdk}/include/linux)
target_include_directories(weft_jni PRIVATE ${CMAKE_BINARY_DIR}/generated/standard/private)
target_compile_options(weft_jni PRIVATE -fvisibility=hidden -fno-plt)
target_link_libraries(weft_jni PRIVATE weft_standard)
target_link_options(weft_jni PRIVATE LINKER:-z,defs)
set_target_properties(weft_jni PROPERTIES
  OUTPUT_NAME weft_java
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${jni_folder}
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN/../..")
install(TARGETS weft_jni DESTINATION ${jni_folder})

set(jar ${CMAKE_BINARY_DIR}/share/java/weft.jar)
set(classes ${CMAKE_BINARY_DIR}/generated/java)
file(GLOB_RECURSE jar_sources CONFIGURE_DEPENDS bindings/java/*.java)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/share/java)
add_custom_command(
  OUTPUT ${jar}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${classes}
  COMMAND ${Java_JAVAC_EXECUTABLE} -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC --release 17 -d ${classes} ${jar_sources}
  COMMAND ${Java_JAR_EXECUTABLE} --create --file ${jar} -C ${classes} .
  DEPENDS ${jar_sources}
  COMMENT "Building weft.jar"
  VERBATIM)
add_custom_target(weft_java ALL DEPENDS ${jar})
add_dependencies(weft_java weft_jni mpiexec)
install(FILES ${jar} DESTINATION share/java)

# The script reads its own name.
foreach(name mpjrun mpjrun.sh fmpjrun p2pmpirun)
  configure_file(bindings/java/mpjrun.sh bin/${name} COPYONLY)
  install(PROGRAMS ${CMAKE_BINARY_DIR}/bin/${name} DESTINATION bin)
endforeach()
