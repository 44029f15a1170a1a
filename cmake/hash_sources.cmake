# Writes OUTPUT, a header with a hash of the files in SOURCES (separated by '|'). Cached answers
# are valid only for the kernels that they were measured and checked on.
string(REPLACE "|" ";" sources "${SOURCES}")
foreach(source IN LISTS sources)
  file(SHA256 "${source}" one)
  string(APPEND all "${one}")
endforeach()
string(SHA256 all "${all}")
string(SUBSTRING "${all}" 0 12 short)
file(WRITE "${OUTPUT}" "#define KERNEL_SOURCES_HASH \"${short}\"\n")
