#include "ranks/torch_job.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "os/files.h"
#include "os/host.h"
#include "os/local_socket.h"
#include "os/network.h"

namespace rankrun::ranks {
namespace {

constexpr size_t kMaxErrorFile = size_t{4} << 20;
constexpr size_t kMaxErrorText = 1000;

// Rank 0 may listen only after seconds of imports, so a port that is merely free now is not enough. These
// are below the kernel's usual range for sockets that ask for any port, and below torchrun's own defaults.
constexpr uint16_t kFirstPort = 20000;
constexpr uint16_t kPortCount = 9000;

// The claim is a name and not the port itself, which a server without SO_REUSEADDR could then not bind.
Result<MasterPort> claim(uint16_t port) {
  auto name = os::listen_locally(format("rankrun-port-{}", port));
  if (!name) return fail("is another job's");
  const auto is_free_on = [port](std::string_view address) {
    return os::listen_on(*os::Endpoint::from_address(address), port, port).has_value();
  };
  if (!is_free_on("::") && !is_free_on("0.0.0.0")) return fail("cannot be listened on");
  return MasterPort{port, std::move(*name)};
}

Result<MasterPort> claim_any() {
  const auto [low, high] = os::automatic_ports();
  const auto start = std::hash<std::string>()(os::random_bytes(8)) % kPortCount;
  for (const bool may_be_automatic : {false, true}) {
    for (size_t i = 0; i < kPortCount; ++i) {
      const auto port = static_cast<uint16_t>(kFirstPort + (start + i) % kPortCount);
      if ((low <= port && port <= high) != may_be_automatic) continue;
      if (auto claimed = claim(port)) return claimed;
    }
  }
  return fail(
      format("no port from {} to {} is free for MASTER_PORT", kFirstPort, kFirstPort + kPortCount - 1),
      "Export a MASTER_PORT that is.");
}

// The caller's value, unless --env or --unset has the last word.
std::string_view exported(const plan::JobSpec& spec, std::string_view name) {
  const std::vector<plan::VariableEdit>& edits = spec.programs.front().edits;
  if (std::ranges::find(edits, name, &plan::VariableEdit::name) != edits.end()) return {};
  return trim(spec.inherited.environment.get(name).value_or(""));
}

void check_master_address(const plan::JobSpec& spec, std::vector<Error>& warnings) {
  const std::string_view given = exported(spec, "MASTER_ADDR");
  const std::string& chosen = spec.binding.master_address;
  const auto first_part = [](std::string_view name) { return name.substr(0, name.find('.')); };
  if (given.empty() || spec.layout.hosts().size() == 1 || first_part(given) == first_part(chosen)) return;
  warnings.push_back(
      {format("MASTER_ADDR is {}, which is rank 0's host, and not the exported {}", chosen, in_quotes(given)),
       "To name another address of that host, use --env MASTER_ADDR."});
}

std::string error_file(const std::string& directory, Rank rank) {
  return format("{}/error-{}.json", directory, rank);
}

}  // namespace

Result<MasterPort> choose_master_port(const plan::JobSpec& spec, std::vector<Error>& warnings) {
  check_master_address(spec, warnings);
  const std::string_view given = exported(spec, "MASTER_PORT");
  if (given.empty()) return claim_any();
  const uint16_t number = parse_integer<uint16_t>(given).value_or(0);
  Result<MasterPort> wanted = number != 0 ? claim(number) : fail("is not a port");
  if (wanted) return wanted;

  RANKRUN_ASSIGN(MasterPort port, claim_any());
  warnings.push_back({format("MASTER_PORT is {}, since the exported {} {}", port.number, in_quotes(given),
                             wanted.error().message),
                      "To insist on it, use --env MASTER_PORT."});
  return port;
}

std::vector<plan::VariableEdit> torch_variables(const plan::JobSpec& spec, const plan::RankPlace& place,
                                                uint16_t port, const std::string& directory) {
  std::vector<plan::VariableEdit> edits;
  const auto set = [&](uint64_t value, std::initializer_list<const char*> names) {
    for (const char* name : names) edits.push_back({name, std::to_string(value)});
  };
  set(place.rank, {"RANK", "ROLE_RANK"});
  set(spec.layout.size(), {"WORLD_SIZE", "ROLE_WORLD_SIZE"});
  set(place.local_rank, {"LOCAL_RANK"});
  set(place.local_size, {"LOCAL_WORLD_SIZE"});
  set(place.node, {"GROUP_RANK", "NODE_RANK"});
  set(spec.layout.hosts().size(), {"GROUP_WORLD_SIZE"});
  set(port, {"MASTER_PORT"});
  set(spec.attempt, {"TORCHELASTIC_RESTART_COUNT"});
  set(spec.restarts, {"TORCHELASTIC_MAX_RESTARTS"});
  edits.push_back({"MASTER_ADDR", spec.binding.master_address});
  edits.push_back({"ROLE_NAME", "default"});
  edits.push_back({"TORCHELASTIC_RUN_ID", spec.id});
  edits.push_back({"TORCHELASTIC_USE_AGENT_STORE", "False"});  // so rank 0 serves the store
  if (!directory.empty()) edits.push_back({"TORCHELASTIC_ERROR_FILE", error_file(directory, place.rank)});

  const Environment& caller = spec.inherited.environment;
  if (!caller.has("TORCH_NCCL_ASYNC_ERROR_HANDLING")) set(1, {"TORCH_NCCL_ASYNC_ERROR_HANDLING"});
  // Each rank would start a thread for every core.
  if (place.local_size > 1 && !spec.binding.sets_thread_count && !caller.has("OMP_NUM_THREADS"))
    set(1, {"OMP_NUM_THREADS"});
  return edits;
}

std::optional<wire::RankError> read_error_file(const std::string& directory, Rank rank) {
  const std::string path = error_file(directory, rank);
  const auto status = os::file_status(path);
  if (!status || !S_ISREG(status->st_mode)) return std::nullopt;
  const Result<Json> contents = Json::parse(os::read_part(path, 0, kMaxErrorFile));
  if (!contents) return std::nullopt;
  const Json& message = (*contents)["message"];
  const auto* text =
      message.as<std::string>() != nullptr ? message.as<std::string>() : message["message"].as<std::string>();
  if (text == nullptr) return std::nullopt;
  // The time that the file states is in whole seconds.
  const int64_t written_at_ms = status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1'000'000;
  return wire::RankError{rank, written_at_ms, text->substr(0, kMaxErrorText)};
}

}  // namespace rankrun::ranks
