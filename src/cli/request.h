// What the user asked for, whichever way it was spelled.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "cli/diagnosis_request.h"
#include "cli/policy_request.h"
#include "plan/job_spec.h"
#include "plan/tree_settings.h"

namespace rankrun::cli {

struct ProgramRequest {
  std::vector<std::string> arguments;
  std::optional<uint32_t> rank_count;
  std::string directory;
  std::vector<plan::VariableEdit> edits;
};

struct HostSource {
  std::string text;  // a list, or a file's name
  bool is_file = false;
};

struct InputChoice {
  enum class Kind : uint8_t { kOneRank, kAll, kNone };
  Kind kind = Kind::kOneRank;
  Rank rank = 0;
};

struct Request {
  enum class Action : uint8_t { kLaunch, kHelp, kVersion };
  Action action = Action::kLaunch;

  ProgramRequest program;

  std::vector<HostSource> hosts;
  std::optional<uint32_t> ranks_per_host;
  bool oversubscribe = false;

  InputChoice input;
  std::string output_pattern;
  std::string error_pattern;
  std::string label;  // a pattern for the start of each line
  bool errors_to_output = false;
  bool append_to_files = false;
  bool line_buffered = false;

  std::optional<Duration> timeout;
  Duration grace = std::chrono::seconds(3);
  bool keep_going = false;
  bool keep_strays = false;

  std::string starter;
  std::vector<std::string> ssh_command;
  plan::TreeSettings tree;  // all but the start method, which the starter gives
  bool verbose = false;
  bool dry_run = false;

  PolicyRequest policy;
  DiagnosisRequest diagnosis;
};

}  // namespace rankrun::cli
