# The page of --profile-html, as the bytes of a C array.

set(page ${CMAKE_SOURCE_DIR}/src/diagnose/profile/page.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} page_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," page_bytes "${page_bytes}00")
file(CONFIGURE OUTPUT generated/page/profile_page.inc CONTENT "${page_bytes}\n")
set_property(SOURCE src/diagnose/profile/page.c APPEND PROPERTY INCLUDE_DIRECTORIES ${CMAKE_BINARY_DIR}/generated/page)
