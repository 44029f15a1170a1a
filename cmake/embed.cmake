# Writes OUTPUT, a C file that holds the files in SOURCES (separated by '|') as `embedded_files`.
# Each goes by the name under which a kernel includes it.
string(REPLACE "|" ";" sources "${SOURCES}")
set(number 0)
foreach(source IN LISTS sources)
  file(READ "${source}" digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(REGEX REPLACE "^.*/(kernels/)" "\\1" name "${source}")
  string(REPLACE "kernels/cuda/" "" name "${name}")
  string(APPEND arrays "static const unsigned char file${number}[] = {${bytes}0};\n")
  string(APPEND rows "    {\"${name}\", (const char *)file${number}},\n")
  math(EXPR number "${number} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"kernels/cuda/source.h\"\n${arrays}"
                       "const embedded_file embedded_files[] = {\n${rows}    {0, 0}};\n")
