# The device cpu loads SLEEF when a kernel first calls it: from beside libkernelfuse, or else the
# system's. A wheel and a bundle carry their own copy.

function(kernelfuse_install_sleef folder component)
  find_library(KERNELFUSE_SLEEF libsleef.so.3 REQUIRED)
  find_file(KERNELFUSE_SLEEF_LICENCE copyright PATHS /usr/share/doc/libsleef3 REQUIRED NO_DEFAULT_PATH)
  file(REAL_PATH ${KERNELFUSE_SLEEF} library)
  install(FILES ${library} RENAME libsleef.so.3 DESTINATION ${folder} COMPONENT ${component} ${ARGN})
  install(FILES ${KERNELFUSE_SLEEF_LICENCE} RENAME libsleef.licence DESTINATION ${folder} COMPONENT ${component} ${ARGN})
endfunction()
