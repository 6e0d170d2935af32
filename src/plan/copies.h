// The files that a job brings along (docs/copying.md): what the user has asked for, and what a host has made
// of it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/environment.h"

namespace rankrun::plan {

inline constexpr std::string_view kFilesVariable = "RANKRUN_FILES";

struct CopyRequest {
  bool has_programs = false;
  std::vector<std::string> files;  // as the user has named them
  std::string directory;           // the caller's

  // As Open MPI has it.
  bool runs_in_folder = false;   // even where the working directory exists
  bool fills_directory = false;  // `files` are put in the working directory too

  bool is_wanted() const { return has_programs || !files.empty(); }
  void serialize(auto& archive) { archive(has_programs, files, directory, runs_in_folder, fills_directory); }
};

// What changes on one host for one of the job's programs.
struct CopiedProgram {
  std::string path;       // empty if it is not copied
  std::string libraries;  // the folder of those that the host lacks; empty if it lacks none
  bool runs_in_folder = false;
  std::string directory;  // then: the folder, or the copy there of the directory that was asked for

  void serialize(auto& archive) { archive(path, libraries, runs_in_folder, directory); }
};

struct HostCopies {
  std::string folder;  // empty if the job brings nothing
  std::vector<CopiedProgram> programs;

  // Changes the variables of a rank of that program.
  void add_variables(Environment& environment, uint32_t program) const;

  void serialize(auto& archive) { archive(folder, programs); }
};

// Where `path` goes in the folder: a relative one stays as it is, and one that leads elsewhere keeps its last
// part. It is empty for the folder itself.
std::string name_in_folder(std::string_view path);

// Whether `name` stays inside the folder.
bool is_name_in_folder(std::string_view name);

// The C library's own parts, which work only with the loader that they were built with.
bool is_part_of_libc(std::string_view library);

}  // namespace rankrun::plan
