# cmake -DROOT=CHECKOUT -DOUTPUT=FILE -P Commit.cmake
#
# Writes the definition of BuildCommit, and in FILE.d those of git's files that change with the
# commit. So a build with nothing new runs nothing, and a new commit compiles only this file.
cmake_minimum_required(VERSION 3.25)

function(ask_git answer)
  execute_process(COMMAND git ${ARGN} WORKING_DIRECTORY "${ROOT}" RESULT_VARIABLE status
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(status EQUAL 0)
    set(${answer} "${output}" PARENT_SCOPE)
  endif()
endfunction()

set(commit "$ENV{PARLEY_COMMIT}")
set(watched "${CMAKE_CURRENT_LIST_FILE}")
# Without this check, a copy that was unpacked in another repository would take that one's commit.
if(EXISTS "${ROOT}/.git")
  ask_git(commit rev-parse --verify --short=12 HEAD)
  ask_git(branch symbolic-ref HEAD)
  foreach(name HEAD logs/HEAD packed-refs ${branch})
    ask_git(path rev-parse --git-path "${name}")
    cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY "${ROOT}")
    if(EXISTS "${path}" AND NOT IS_DIRECTORY "${path}")
      list(APPEND watched "${path}")
    endif()
  endforeach()
endif()
if(NOT commit MATCHES "^[0-9a-f]+$")
  set(commit unknown)
endif()

file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT
  "namespace parley::cli { const char* BuildCommit() { return \"${commit}\"; } }\n")
set(rule "${OUTPUT}:" ${watched})
list(TRANSFORM rule REPLACE " " "\\\\ ")
list(JOIN rule " " rule)
file(WRITE "${OUTPUT}.d" "${rule}\n")
