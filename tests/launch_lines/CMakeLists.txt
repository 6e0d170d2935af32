add_executable(read_lines read_lines.cc)
target_link_libraries(read_lines PRIVATE rankrun::cli)
