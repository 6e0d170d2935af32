#include "cli/open_mpi_values.h"

#include <algorithm>
#include <array>

#include "cli/actions.h"
#include "cli/values.h"
#include "plan/output_pattern.h"

namespace rankrun::cli::open_mpi {
namespace {

using Text = std::string_view;
using plan::Level;
using plan::open_mpi::MapRule;
using plan::open_mpi::RankRule;
using plan::open_mpi::Rules;

// One part of a value: "PE=2".
struct Directive {
  Text text;
  std::string name;  // in lower case
  Text value;

  explicit Directive(Text whole)
      : text(whole),
        name(lowercase(Environment::name_of(whole))),
        value(whole.substr(std::min(name.size() + 1, whole.size()))) {}

  // Whether the name is one of `full_names`, or the start of one.
  bool is(Text full_names) const {
    return !name.empty() &&
           std::ranges::any_of(words(full_names), [&](Text full) { return full.starts_with(name); });
  }
};

// Version 4 has commas between modifiers, and 5 colons. A comma before a digit belongs to a list of CPUs.
// Only the first directive can be empty.
std::vector<Directive> directives_of(Text text) {
  std::vector<Directive> directives;
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    const bool is_in_list = i + 1 < text.size() && text[i + 1] >= '0' && text[i + 1] <= '9';
    if (i < text.size() && text[i] != ':' && (text[i] != ',' || is_in_list)) continue;
    if (i > start || directives.empty()) directives.emplace_back(text.substr(start, i - start));
    start = i + 1;
  }
  return directives;
}

std::optional<Level> unit_named(const Directive& directive) {
  constexpr auto kUnits = std::to_array<NamedLevel>({{"core", Level::kCore},
                                                     {"l1cache", Level::kL1},
                                                     {"l2cache", Level::kL2},
                                                     {"l3cache", Level::kL3},
                                                     {"socket skt package", Level::kSocket},
                                                     {"numa nm", Level::kNuma},
                                                     {"hwthread thread", Level::kThread}});
  const auto* found =
      std::ranges::find_if(kUnits, [&](const NamedLevel& unit) { return directive.is(unit.name); });
  return found == kUnits.end() ? std::nullopt : std::optional(found->level);
}

tl::unexpected<Error> unknown_word(const Directive& directive, Text choices) {
  return fail(format("needs one of {}, not {}", choices, in_quotes(directive.text)));
}

Result<> read_cpu_list(Rules& rules, Text text) {
  constexpr size_t kMostCpus = 8192;
  std::vector<uint32_t> list;
  const std::vector<Text> items = split(text, ',');
  for (const Text item : items) {
    RANKRUN_ASSIGN(const IdSet ids, id_list_value(item));
    if (list.size() + ids.size() > kMostCpus) return fail(format("lists more than {} CPUs", kMostCpus));
    std::ranges::copy(ids.ids(), std::back_inserter(list));
  }
  rules.cpu_list = std::move(list);
  rules.cpu_list_items = items.size();
  return {};
}

// All that --map-by can change.
struct MappingDraft {
  Rules rules;
  uint32_t cpus_per_rank = 0;
  bool counts_threads = false;
  bool oversubscribes = false;
  bool leaves_out_own_host = false;
  std::string file;
};

// Returns how many directives the policy has taken.
Result<size_t> read_map_policy(MappingDraft& draft, const std::vector<Directive>& directives) {
  using enum MapRule::Kind;
  MapRule& map = draft.rules.map;
  const Directive& policy = directives[0];
  if (policy.name.empty()) return 1;
  if (policy.name == "ppr") {
    if (directives.size() < 3) return fail("needs ppr:COUNT:UNIT");
    if (directives[2].text.find(',') != Text::npos) return unsupported("several counts");
    const auto unit = directives[2].is("node") ? Level::kNone : unit_named(directives[2]);
    if (!unit) return unknown_word(directives[2], "node, socket, numa, l3cache, core or hwthread");
    RANKRUN_ASSIGN(const uint32_t count, count_value(directives[1].text));
    map = {kPerUnit, *unit, count};
    return 3;
  }
  if (policy.is("slot board")) {
    map = {kSlot};
  } else if (policy.is("node")) {
    map = {kNode};
  } else if (policy.is("seq")) {
    map = {kSequence};
  } else if (const auto unit = unit_named(policy)) {
    map = {kUnit, *unit};

  } else if (policy.is("pe-list")) {
    map = {kSlot};
    RANKRUN_TRY(read_cpu_list(draft.rules, policy.value));
  } else if (policy.is("rankfile")) {
    map = {};
  } else if (policy.is("dist")) {
    return unsupported(policy.text);
  } else {
    return unknown_word(policy, "slot, node, seq, rankfile, ppr, socket, numa, l3cache, core or hwthread");
  }
  return 1;
}

Result<> read_map_modifier(MappingDraft& draft, const Directive& modifier) {
  if (modifier.name == "pe") return store(draft.cpus_per_rank, count_value(modifier.value));
  if (modifier.name == "pe-list") return read_cpu_list(draft.rules, modifier.value);
  if (modifier.is("file")) return store(draft.file, text_value(modifier.value));
  if (modifier.is("span")) {
    draft.rules.map.spans = draft.rules.map.kind == MapRule::Kind::kUnit;
  } else if (modifier.is("oversubscribe nooversubscribe")) {
    draft.oversubscribes = modifier.is("oversubscribe");
    draft.rules.forbids_oversubscription = !draft.oversubscribes;
  } else if (modifier.is("nolocal")) {
    draft.leaves_out_own_host = true;
  } else if (modifier.is("ordered")) {
    draft.rules.is_cpu_list_ordered = true;
  } else if (modifier.is("hwtcpus corecpus")) {
    draft.counts_threads = modifier.is("hwtcpus");
  } else if (!modifier.is("inherit noinherit")) {
    return unsupported(modifier.text);
  }
  return {};
}

void forget_default_mapping(Parsing& parsing) {
  rules_of(parsing).map = {};
  if (parsing.open_mpi.is_width_from_parameter) parsing.request.binding.cpus_per_rank = 0;
  parsing.open_mpi.is_width_from_parameter = false;
}

// All that --output can change.
struct OutputDraft {
  std::string label;
  std::string output_pattern;
  std::string error_pattern;
  bool copies = true;
  bool merges = false;
  bool has_times = false;
};

Result<> read_output_directive(OutputDraft& draft, const Directive& directive) {
  if (directive.is("tag")) {
    draft.label = "[1,%r]<%s>: ";
  } else if (directive.is("rank")) {
    draft.label = "[%r]<%s>: ";
  } else if (directive.is("timestamp")) {
    draft.has_times = true;
  } else if (directive.is("merge-stderr-to-stdout")) {
    draft.merges = true;
  } else if (directive.is("directory")) {
    RANKRUN_TRY(text_value(directive.value));
    draft.output_pattern = draft.error_pattern =
        plan::literal_pattern(directive.value) + "/prterun-%j@1/rank.%R/%s";
  } else if (directive.is("filename")) {
    RANKRUN_TRY(text_value(directive.value));
    draft.output_pattern = plan::literal_pattern(directive.value) + ".prterun-%j@1.%R.out";
    draft.error_pattern = plan::literal_pattern(directive.value) + ".prterun-%j@1.%R.err";
  } else if (directive.is("nocopy copy")) {
    draft.copies = directive.is("copy");
  } else if (!directive.name.empty() && !directive.is("raw")) {
    return unsupported(directive.text);
  }
  return {};
}

// A runtime option that is named alone is on.
Result<bool> is_on(const Directive& directive) {
  return directive.value.empty() ? true : switch_value(directive.value);
}

Result<> apply_runtime_option(Parsing& parsing, const Directive& option) {
  Request& request = parsing.request;
  if (option.is("timeout")) return action::set_timeout(parsing, option.value);
  if (option.is("spawn-timeout"))
    return store(request.tree.start_timeout, positive_seconds_value(option.value));
  if (option.is("exec-agent")) return store(parsing.open_mpi.exec_agent, text_value(option.value));
  if (option.is("donotlaunch")) return store(request.dry_run, is_on(option));
  if (option.is("recoverable continuous")) return store(request.keep_going, is_on(option));
  if (option.is("error-nonzero-status"))
    return store(request.keep_going, is_on(option).map(std::logical_not()));
  if (option.is("default-exec-agent")) parsing.open_mpi.exec_agent.clear();
  const bool is_harmless = option.name.empty() || is_on(option) == false ||
                           option.is(
                               "default-exec-agent show-progress report-state-on-timeout get-stack-traces "
                               "aggregate-help output-proctable fwd-environment");
  return is_harmless ? Result<>() : unsupported(option.text);
}

}  // namespace

Result<bool> switch_value(Text text) {
  const std::string word = lowercase(trim(text));
  if (const auto number = parse_integer<int64_t>(word)) return *number != 0;
  if (matches_any(words("true t yes y enabled on"), word)) return true;
  if (word.empty() || matches_any(words("false f no n disabled off"), word)) return false;
  return fail("needs 1 or 0, not " + in_quotes(text));
}

Result<> map_by(Parsing& parsing, Text text) {
  Request& request = parsing.request;
  MappingDraft draft{rules_of(parsing), request.binding.cpus_per_rank, request.binding.counts_threads,
                     request.oversubscribe};
  const std::vector<Directive> directives = directives_of(text);
  RANKRUN_ASSIGN(const size_t taken, read_map_policy(draft, directives));
  for (const Directive& modifier : std::span(directives).subspan(taken)) {
    RANKRUN_TRY(read_map_modifier(draft, modifier));
  }
  if (directives[0].is("rankfile") && draft.file.empty()) return fail("needs rankfile:FILE=PATH");
  rules_of(parsing) = std::move(draft.rules);
  request.binding.cpus_per_rank = draft.cpus_per_rank;
  request.binding.counts_threads = draft.counts_threads;
  request.oversubscribe = draft.oversubscribes;
  if (!draft.file.empty()) parsing.open_mpi.map_file = std::move(draft.file);
  return draft.leaves_out_own_host ? action::leave_out_own_host(parsing, "") : Result<>();
}

Result<> set_default_mapping(Parsing& parsing, Text text) {
  OpenMpiSettings& settings = parsing.open_mpi;
  uint32_t& width = parsing.request.binding.cpus_per_rank;
  if (!settings.has_mapping_option) forget_default_mapping(parsing);
  const MapRule earlier_map = rules_of(parsing).map;
  const uint32_t earlier_width = width;
  RANKRUN_TRY(map_by(parsing, text));
  if (settings.has_mapping_option) {
    rules_of(parsing).map = earlier_map;
    width = earlier_width;
  }
  settings.is_width_from_parameter = width != earlier_width;
  return {};
}

void override_default_mapping(Parsing& parsing) {
  if (!parsing.open_mpi.has_mapping_option) forget_default_mapping(parsing);
  parsing.open_mpi.has_mapping_option = true;
}

Result<> rank_by(Parsing& parsing, Text text) {
  using enum RankRule::Kind;
  const std::vector<Directive> directives = directives_of(text);
  const Directive& policy = directives[0];
  RankRule rank;
  if (policy.is("slot")) {
    rank = {kSlot};
  } else if (policy.is("node board")) {
    rank = {kNode};
  } else if (const auto unit = unit_named(policy)) {
    rank = {kUnit, unit};
  } else if (policy.is("fill span")) {
    rank = {policy.is("fill") ? kFill : kSpan};
  } else {
    return unknown_word(policy, "slot, node, fill, span, socket, numa, l3cache, core or hwthread");
  }
  for (const Directive& modifier : std::span(directives).subspan(1)) {
    if (!modifier.is("span fill")) return unknown_word(modifier, "SPAN or FILL");
    if (rank.level) rank.kind = modifier.is("span") ? kSpan : kFill;
  }
  rules_of(parsing).rank = rank;
  return {};
}

Result<> bind_to(Parsing& parsing, Text text) {
  const std::vector<Directive> directives = directives_of(text);
  const Directive& policy = directives[0];
  plan::open_mpi::BindRule bind;
  if (policy.is("none board")) {
    bind.level = Level::kNone;
  } else if (const auto unit = unit_named(policy)) {
    bind.level = unit;
  } else if (policy.is("cpu-list cpulist")) {
    bind.to_cpu_list = true;
  } else if (!policy.name.empty()) {
    return unknown_word(policy, "none, hwthread, core, l1cache, l2cache, l3cache, numa, socket or cpu-list");
  }
  bool is_ordered = false;
  bool reports = false;
  for (const Directive& modifier : std::span(directives).subspan(1)) {
    if (!modifier.is("overload-allowed oversubscribe-allowed no-overload if-supported ordered report"))
      return unsupported(modifier.text);
    bind.may_overload |= modifier.is("overload-allowed oversubscribe-allowed");
    is_ordered |= modifier.is("ordered");
    reports |= modifier.is("report");
  }
  rules_of(parsing).bind = bind;
  rules_of(parsing).is_cpu_list_ordered |= is_ordered;
  parsing.request.binding.report |= reports;
  return {};
}

Result<> set_cpu_list(Parsing& parsing, Text text) {
  const std::vector<Directive> directives = directives_of(text);
  const bool names_unit = directives.size() == 2 && directives[1].is("hwtcpus corecpus");
  RANKRUN_TRY(read_cpu_list(rules_of(parsing), names_unit ? directives[0].text : text));
  if (names_unit) parsing.request.binding.counts_threads = directives[1].is("hwtcpus");
  return {};
}

Result<> set_default_slots(Parsing& parsing, Text text) {
  Rules& rules = rules_of(parsing);
  const auto unit = unit_named(Directive(text.ends_with('s') ? text.substr(0, text.size() - 1) : text));
  if (!unit) return store(rules.default_slots, count_value(text));
  rules.slot_level = unit;
  rules.default_slots = 0;
  return {};
}

void tag_output(Parsing& parsing) {
  parsing.request.label = rules_of(parsing).is_version_5 ? "[1,%r]<%s>: " : "[1,%r]<%s>:";
}

Result<> set_output(Parsing& parsing, Text text) {
  Request& request = parsing.request;
  OutputDraft draft{request.label, request.output_pattern, request.error_pattern,
                    request.prints_filed_output};
  for (const Directive& directive : directives_of(text)) {
    RANKRUN_TRY(read_output_directive(draft, directive));
  }
  request.label = std::move(draft.label);
  request.output_pattern = std::move(draft.output_pattern);
  request.error_pattern = std::move(draft.error_pattern);
  request.prints_filed_output = draft.copies;
  request.errors_to_output |= draft.merges;
  request.diagnosis.timestamp |= draft.has_times;
  return {};
}

Result<> set_output_filename(Parsing& parsing, Text text) {
  if (rules_of(parsing).is_version_5) return set_output(parsing, format("file={}", text));
  const Text directory = text.substr(0, text.find(':'));
  RANKRUN_TRY(text_value(directory));
  bool has_job = true;
  bool copies = true;
  for (const Directive& directive : directives_of(text.substr(directory.size()))) {
    if (!directive.name.empty() && !directive.is("nojobid nocopy"))
      return unknown_word(directive, "nojobid or nocopy");
    has_job &= !directive.is("nojobid");
    copies &= !directive.is("nocopy");
  }
  Request& request = parsing.request;
  request.output_pattern = request.error_pattern =
      plan::literal_pattern(directory) + (has_job ? "/1/rank.%R/%s" : "/rank.%R/%s");
  request.prints_filed_output = copies;
  return {};
}

Result<> set_display(Parsing& parsing, Text text) {
  for (const Directive& directive : directives_of(text))
    parsing.request.binding.report |= directive.is("bindings map-devel");
  return {};
}

Result<> set_runtime_options(Parsing& parsing, Text text) {
  for (const Text option : split(text, ',')) {
    RANKRUN_TRY(apply_runtime_option(parsing, Directive(option)));
  }
  return {};
}

}  // namespace rankrun::cli::open_mpi
