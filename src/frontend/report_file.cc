#include "frontend/report_file.h"

#include <unistd.h>

#include "os/clock.h"
#include "os/fd.h"
#include "os/files.h"

namespace rankrun::frontend {

Result<> check_report_path(const std::string& path) {
  if (const auto found = os::exists_unplanted(path); !found) return fail(located("--report", found.error()));
  if (const auto fd = os::descriptor_named(path))
    return os::is_inherited(*fd) ? Result<>() : fail(format("--report: {} is not open", in_quotes(path)));
  const auto status = os::file_status(path);
  if (status && S_ISDIR(status->st_mode)) return fail(format("--report: {} is a directory", in_quotes(path)));
  if (status && !S_ISREG(status->st_mode)) return {};
  const std::string directory = path.substr(0, path.size() - base_name(path).size()) + ".";
  if (const int error = os::access_error(directory, W_OK | X_OK); error != 0) {
    return fail(located("--report", os::system_failure("write " + in_quotes(path), error).value()));
  }
  return {};
}

Result<> write_report(const std::string& path, const views::JobRecord& record,
                      const std::set<FileId>& output_files) {
  const std::string text = views::report_json(record).text();
  const auto status = os::file_status(path);
  const bool holds_output = status && output_files.contains(id_of(*status));
  const Result<> written = holds_output ? os::append_to_file(path, text) : os::replace_file(path, text);
  if (!written) return fail(located("--report", written.error()));
  return {};
}

void report_refusal(const std::string& path, const job::Cause& cause) {
  if (path.empty()) return;
  // The refusal itself is what the user must see.
  std::ignore =
      write_report(path, {.began_at_ms = os::wall_clock_ms(), .exit_status = cause.status, .cause = cause});
}

}  // namespace rankrun::frontend
