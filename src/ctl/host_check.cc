#include "ctl/host_check.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/version.h"
#include "os/elf.h"
#include "os/fd.h"
#include "os/files.h"
#include "os/host.h"
#include "os/limits.h"
#include "pmix/loading.h"
#include "ranks/program_check.h"
#include "ranks/rank_processes.h"

namespace rankrun::ctl {
namespace {

constexpr std::string_view kFabricDevices = "/sys/class/infiniband";
constexpr size_t kLargestLibrary = size_t{1} << 30;

std::string file_digest(const std::string& path) {
  const auto file = os::open_file(path, O_RDONLY);
  if (!file || sodium_init() < 0) return "unreadable";
  std::array<unsigned char, crypto_generichash_BYTES_MIN> digest{};
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, digest.size());
  const auto buffer = os::scratch_buffer();
  while (true) {
    const os::Transfer got = os::read_some(file->get(), buffer);
    if (got.is_closed()) break;
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(buffer.data()), got.size);
  }
  crypto_generichash_final(&state, digest.data(), digest.size());
  return to_hex({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

// From the text that MPI_Get_library_version would give.
std::string mpi_name(const std::string& library_path) {
  constexpr auto kMarks =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"Intel(R) MPI Library", "Intel MPI "},
                                                                    {"MVAPICH Version:", "MVAPICH "},
                                                                    {"MVAPICH2 Version", "MVAPICH2 "},
                                                                    {"MPICH Version:", "MPICH "}});
  const std::string bytes = os::read_file(library_path, kLargestLibrary).value_or("");
  const auto version_at = [&](size_t at) {
    const size_t start = std::min(bytes.find_first_not_of(" \t:", at), bytes.size());
    return bytes.substr(start, bytes.find_first_not_of("0123456789.", start) - start);
  };
  for (const auto& [mark, name] : kMarks) {
    if (const size_t at = bytes.find(mark); at != std::string::npos)
      return std::string(trim(std::string(name) + version_at(at + mark.size())));
  }
  if (bytes.find("Open MPI") == std::string::npos) return "an unknown MPI";
  // Its library's file is libmpi.so.40.N: N is 30 in 4.1, and 40 in 5.0.
  const std::string file(base_name(os::real_path(library_path).value_or("")));
  if (file.starts_with("libmpi.so.40.3")) return "Open MPI 4.1";
  if (file.starts_with("libmpi.so.40.4")) return "Open MPI 5";
  return "Open MPI";
}

void examine_mpi(const std::map<std::string, std::string>& libraries, HostCheck& result) {
  const auto is_core = [](const auto& entry) {
    return matches("libmpi.so*", entry.first) || matches("libmpich.so*", entry.first);
  };
  auto library = std::ranges::find_if(libraries, is_core);
  if (library == libraries.end())
    library =
        std::ranges::find_if(libraries, [](const auto& entry) { return ranks::is_mpi_library(entry.first); });
  if (library == libraries.end()) {
    result.findings.push_back(
        {"MPI", Severity::kGood, "no MPI library is linked; a script may still load one"});
    return;
  }
  if (library->second.empty()) return;
  const std::string name = mpi_name(library->second);
  result.findings.push_back({"MPI", Severity::kGood, format("{} ({})", name, library->second)});
  if (!name.starts_with("Open MPI")) return;
  if (const auto loaded = pmix::load_libpmix(); !loaded) {
    result.findings.push_back({"MPI", Severity::kProblem,
                               "Open MPI needs PMIx, and " + loaded.error().message, loaded.error().advice});
  }
}

void examine_program(const std::string& directory, const std::string& program, HostCheck& result) {
  const auto command = ranks::find_program({{program}, directory}, os::own_environment());
  if (!command) {
    const Error& error = command.error();
    result.findings.push_back({"program", Severity::kProblem, error.message,
                               error.advice.empty() ? "Install it there, or mend PATH." : error.advice});
    return;
  }
  const std::string path =
      os::resolve_path(directory, command->arguments.size() > 1 ? command->arguments[1] : command->path);
  result.findings.push_back({"program", Severity::kGood, path});
  result.digests["the program"] = file_digest(path);
  const auto libraries = os::resolve_libraries(path, command->environment, command->directory);
  std::vector<std::string> missing;
  for (const auto& [name, place] : libraries) {
    if (place.empty()) {
      missing.push_back(name);
    } else {
      result.digests[name] = file_digest(os::resolve_path(directory, place));
    }
  }
  result.findings.push_back(
      missing.empty() ? Finding{"libraries", Severity::kGood, "all are found"}
                      : Finding{"libraries", Severity::kProblem, join(missing, ", ") + " cannot be found",
                                "Install it there, or add its directory to LD_LIBRARY_PATH."});
  examine_mpi(libraries, result);
}

Finding examine_space(const std::string& directory) {
  constexpr uint64_t kLeast = uint64_t{16} << 20;
  constexpr uint64_t kComfortable = uint64_t{256} << 20;
  struct statvfs space{};
  if (!os::is_writable_directory(directory) || statvfs(directory.c_str(), &space) != 0) {
    return {"temporary space", Severity::kProblem, directory + " is missing or not writable",
            "Create it there, or set TMPDIR to a directory that every host has."};
  }
  const uint64_t free_bytes = space.f_bavail * space.f_frsize;
  if (free_bytes >= kComfortable) return {"temporary space", Severity::kGood, directory + " has room"};
  return {"temporary space", free_bytes < kLeast ? Severity::kProblem : Severity::kWarning,
          format("{} has only {} MiB free", directory, free_bytes >> 20),
          "MPI libraries keep their shared memory there: remove old files, or enlarge it."};
}

Finding examine_device(const std::string& device) {
  const std::string path = format("{}/{}", kFabricDevices, device);
  const auto is_active = [&](const std::string& port) {
    return os::read_system_file(format("{}/ports/{}/state", path, port)).find("ACTIVE") != std::string::npos;
  };
  if (!std::ranges::any_of(os::list_directory(path + "/ports"), is_active)) {
    return {"fabric", Severity::kWarning, device + " has no active port",
            "Check its cable and the subnet manager, or run with --transport tcp."};
  }
  const std::string total(trim(os::read_system_file(path + "/nctxts")));
  const std::string unused(trim(os::read_system_file(path + "/nfreectxts")));
  if (unused.empty()) return {"fabric", Severity::kGood, device + " is active"};
  const std::string text = format("{} has {} of {} contexts free", device, unused, total);
  if (unused != "0") return {"fabric", Severity::kGood, text};
  return {"fabric", Severity::kProblem, text,
          "Other jobs hold them all. Wait, or have the site set PSM2_MAX_CONTEXTS_PER_JOB by policy."};
}

Finding examine_memlock(bool has_fabric) {
  constexpr uint64_t kEnough = uint64_t{1} << 30;
  const uint64_t limit = os::current_limit(RLIMIT_MEMLOCK).soft;
  const std::string text = "the limit is " + os::limit_text(RLIMIT_MEMLOCK, limit);
  if (limit >= kEnough) return {"memlock", Severity::kGood, text};
  return {"memlock", has_fabric ? Severity::kProblem : Severity::kWarning,
          text + (has_fabric ? ", too low for the fabric" : ", which would be too low for a fabric"),
          "Run ulimit -l unlimited before rankrun; if that is refused here or there, raise memlock in "
          "/etc/security/limits.conf."};
}

}  // namespace

HostCheck examine_this_host(const std::string& directory, const std::string& program) {
  HostCheck result{{{"agent", Severity::kGood, format("reachable, with version {}", version())}}};
  const int directory_error = os::access_error(directory + "/.", X_OK);
  result.findings.push_back(
      directory_error == 0
          ? Finding{"directory", Severity::kGood, directory}
          : Finding{"directory", Severity::kProblem,
                    format("cannot enter {}: {}", directory, os::error_text(directory_error)),
                    "Start from a directory that every host has, or name one with --wdir."});
  if (!program.empty() && directory_error == 0) {
    examine_program(directory, program, result);
  } else if (!program.empty()) {
    // A program that is found by PATH, or by an absolute path, can still be checked.
    const bool is_bare_name = program.find('/') == std::string::npos;
    examine_program("/", is_bare_name ? program : os::resolve_path(directory, program), result);
  }
  const auto devices = os::list_directory(std::string(kFabricDevices));
  result.findings.push_back(examine_memlock(!devices.empty()));
  result.findings.push_back(examine_space(std::string(os::own_environment().get("TMPDIR").value_or("/tmp"))));
  result.findings.push_back(examine_space("/dev/shm"));
  for (const std::string& device : devices) result.findings.push_back(examine_device(device));
  if (devices.empty())
    result.findings.push_back(
        {"fabric", Severity::kGood, "there is no device, so ranks use shared memory and TCP"});
  return result;
}

Json host_check_json(const HostCheck& result) {
  Json::Array findings;
  for (const Finding& finding : result.findings)
    findings.emplace_back(
        Json::Array{finding.check, static_cast<int>(finding.severity), finding.text, finding.fix});
  return Json::Object{{"version", version()},
                      {"findings", std::move(findings)},
                      {"digests", Json::Object(result.digests.begin(), result.digests.end())}};
}

Result<HostCheck> host_check_from(const Json& json) {
  const auto text_of = [](const Json& value) {
    return value.as<std::string>() != nullptr ? *value.as<std::string>() : "";
  };
  const auto* findings = json["findings"].as<Json::Array>();
  const auto* digests = json["digests"].as<Json::Object>();
  if (text_of(json["version"]) != version() || findings == nullptr || digests == nullptr)
    return fail("the rankctl there is of another version");
  HostCheck result;
  for (const Json& finding : *findings) {
    const auto* fields = finding.as<Json::Array>();
    const auto* severity = fields != nullptr && fields->size() == 4 ? (*fields)[1].as<int64_t>() : nullptr;
    if (severity == nullptr || *severity < 0 || *severity > static_cast<int>(Severity::kProblem))
      return fail("a finding cannot be read");
    result.findings.push_back({text_of((*fields)[0]), static_cast<Severity>(*severity), text_of((*fields)[2]),
                               text_of((*fields)[3])});
  }
  for (const auto& [name, digest] : *digests) result.digests[name] = text_of(digest);
  return result;
}

}  // namespace rankrun::ctl
