// The options that tame output and explain a job.
#include <array>

#include "cli/options.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace {

Result<> set_only(Parsing& parsing, std::string_view text) {
  parsing.request.diagnosis.only = IdSet::from_text(text);
  if (!parsing.request.diagnosis.only)
    return fail(format("needs ranks, as in 0,4-7, not {}", in_quotes(text)));
  return {};
}

Result<> set_silence_limit(Parsing& parsing, std::string_view text) {
  RANKRUN_ASSIGN(const Duration limit, seconds_value(text));
  parsing.request.diagnosis.silence_limit = limit == Duration(0) ? std::nullopt : std::optional(limit);
  return {};
}

}  // namespace

std::span<const Option> diagnosis_options() {
  static constexpr auto kOptions = std::to_array<Option>({
      {"--fold", "", "print identical lines once, with their ranks",
       [](Parsing& p, std::string_view) { return turn_on(p.request.diagnosis.fold); }},
      {"--only", "RANKS", "show only these ranks' output, as in 0,4-7", set_only},
      {"--timestamp", "", "start each line with the time",
       [](Parsing& p, std::string_view) { return turn_on(p.request.diagnosis.timestamp); }},
      {"--silence-limit", "SECONDS", "after so long a silence, show stacks and end", set_silence_limit},
      {"--silence-warn", "", "only show them, and let the job go on",
       [](Parsing& p, std::string_view) { return turn_on(p.request.diagnosis.silence_only_warns); }},
      {"--backtrace", "", "on a failure, show where each rank was",
       [](Parsing& p, std::string_view) { return turn_on(p.request.diagnosis.backtrace); }},
      {"--no-backtrace", "", "do not, although the policy says so",
       [](Parsing& p, std::string_view) -> Result<> {
         p.request.diagnosis.backtrace = false;
         return {};
       }},
      {"--hold", "", "stop each rank before main, until rankctl release",
       [](Parsing& p, std::string_view) { return turn_on(p.request.diagnosis.hold); }},
      {"--report", "FILE", "write how the job went, as JSON",
       [](Parsing& p, std::string_view v) { return store(p.request.diagnosis.report_file, text_value(v)); }},
  });
  return kOptions;
}

}  // namespace rankrun::cli
