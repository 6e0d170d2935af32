// The options by which a job outlives a failed rank or host.
#include <array>

#include "base/format.h"
#include "cli/options.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace {

Result<> set_final_statuses(Parsing& parsing, std::string_view text) {
  constexpr uint32_t kStatusCount = 256;
  const std::optional<IdSet> statuses = IdSet::from_text(text);
  if (!statuses || statuses->ranges().back().end > kStatusCount)
    return fail(format("needs exit statuses up to 255, as in 2,64-78, not {}", in_quotes(text)));
  parsing.request.restarts.final_statuses.add(*statuses);
  return {};
}

}  // namespace

std::span<const Option> resilience_options() {
  static constexpr auto kOptions = std::to_array<Option>({
      {"--restarts", "N", "start a failed job again, up to N times",
       [](Parsing& p, std::string_view v) {
         return store(p.request.restarts.restarts, count_or_zero_value(v));
       }},
      {"--spares", "K", "hold back the last K hosts, to replace lost ones",
       [](Parsing& p, std::string_view v) {
         return store(p.request.restarts.spares, count_or_zero_value(v));
       }},
      {"--min-hosts", "K", "with no spare left, restart on as few as K hosts",
       [](Parsing& p, std::string_view v) { return store(p.request.restarts.least_hosts, count_value(v)); }},
      {"--no-restart-on", "LIST", "exit statuses that are final, as in 2,64-78", set_final_statuses},
      {"--fault-tolerant", "", "let an Open MPI 5 program outlive ranks and hosts",
       [](Parsing& p, std::string_view) { return turn_on(p.request.is_fault_tolerant); }},
  });
  return kOptions;
}

}  // namespace rankrun::cli
