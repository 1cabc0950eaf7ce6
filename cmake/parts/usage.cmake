# The man pages, which are made from docs/, and the docs and examples themselves.

set(man share/man/man1)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/${man})
set(man_pages mpiexec mpicc weft-info mpjrun)
list(TRANSFORM man_pages REPLACE ".+" "${CMAKE_BINARY_DIR}/${man}/\\0.1")
add_custom_command(
  OUTPUT ${man_pages}
  COMMAND Python3::Interpreter -B ${CMAKE_SOURCE_DIR}/scripts/manual.py ${PROJECT_VERSION} ${CMAKE_BINARY_DIR}/${man}
  DEPENDS scripts/manual.py docs/running.md docs/java.md
  COMMENT "Writing the man pages"
  VERBATIM)
add_custom_target(weft_manual ALL DEPENDS ${man_pages})

# Installs a page, and links to it for the other commands that it describes.
function(weft_man_page page)
  install(FILES ${CMAKE_BINARY_DIR}/${man}/${page}.1 DESTINATION ${man})
  foreach(name IN LISTS ARGN)
    if(EXISTS ${CMAKE_BINARY_DIR}/bin/${name} OR IS_SYMLINK ${CMAKE_BINARY_DIR}/bin/${name})
      weft_link(${man}/${name}.1 ${page}.1)
    endif()
  endforeach()
endfunction()

weft_man_page(mpiexec mpirun)
weft_man_page(mpicc mpicxx mpic++ mpifort mpif90 mpif77)
weft_man_page(weft-info)
if(TARGET weft_java)
  weft_man_page(mpjrun fmpjrun p2pmpirun)
endif()

install(FILES README.md LICENSE DESTINATION share/doc/weft)
install(DIRECTORY docs examples DESTINATION share/doc/weft)
