# The public libraries, shared and static.

function(autotune_publish target public_name)
  add_library(autotune::${public_name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${public_name})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endfunction()

# It exports what cmake/NAME.map lists.
function(autotune_add_shared name)
  set(map ${PROJECT_SOURCE_DIR}/cmake/${name}.map)
  add_library(${name} SHARED)
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--version-script=${map} LINKER:--no-undefined-version)
  if(top_level) # under a parent's sanitizer, Clang leaves the run-time to the program
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${map} VERSION ${PROJECT_VERSION}
                                           SOVERSION ${PROJECT_VERSION_MAJOR})
endfunction()

# An archive has no hidden symbols: ours would clash with the program's, and with the other
# library's copy of base/. So its objects are linked into one, in which they can be local.
function(autotune_add_static name)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  set(whole ${PROJECT_BINARY_DIR}/${name}.o)
  add_custom_command(OUTPUT ${whole} DEPENDS ${ARGN} ${objects} VERBATIM COMMAND_EXPAND_LISTS
                     COMMAND ${CMAKE_LINKER} -r -o ${whole} ${objects}
                     COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard
                             --keep-global-symbol=autotune_* ${whole})
  add_library(${name}_static STATIC ${whole})
  set_target_properties(${name}_static PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
  if(top_level)
    set_target_properties(${name}_static PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  endif()
endfunction()

# By name and not as targets, which a project that enables only C++ or CUDA could not all find.
set(core_system_links -lpthread -ldl -lm)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(model_system_links -lgomp)
else()
  set(model_system_links ${OpenMP_C_FLAGS})
endif()

autotune_add_shared(autotune ${core_parts} autotune_common_objects)
autotune_publish(autotune autotune)
autotune_add_static(autotune ${core_parts} autotune_common_objects)
target_link_libraries(autotune_static PRIVATE ${core_links} ${core_system_links})
autotune_publish(autotune_static autotune_static)

if(has_model)
  autotune_add_shared(autotune_model ${model_parts} autotune_common_objects)
  target_link_libraries(autotune_model PUBLIC autotune)
  autotune_publish(autotune_model model)
  autotune_add_static(autotune_model ${model_parts} autotune_common_objects)
  target_link_libraries(autotune_model_static PUBLIC autotune_static
                                              PRIVATE ${model_links} ${model_system_links})
  autotune_publish(autotune_model_static model_static)
endif()
