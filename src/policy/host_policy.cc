#include "policy/host_policy.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/host.h"
#include "os/limits.h"
#include "os/own_variables.h"
#include "os/users.h"
#include "policy/built_in.h"

namespace rankrun::policy {
namespace {

Rule command_line_rule(const plan::Program& program) {
  Rule rule{.layer = Layer::kCommandLine};
  for (const plan::VariableEdit& edit : program.edits) {
    rule.changes.push_back({edit.value ? Change::Kind::kSet : Change::Kind::kUnset, edit.name,
                            edit.value.value_or(""), "the command line"});
  }
  return rule;
}

// The name service may be a server on the network, so it is asked only if the answer could matter.
bool may_ask_for_user(const Rule& rule) {
  const auto asks = [](const std::string& code) {
    return matches_any(std::array{"*user*", "*group*", "*uid*", "*gid*", "*job[*", "*job)*", "*job,*"}, code);
  };
  const auto tests = [&](const Condition& condition) {
    using enum Condition::Fact;
    return condition.fact == kUser || condition.fact == kGroup ||
           (condition.fact == kLua && std::ranges::any_of(condition.choices, asks));
  };
  const auto computes = [&](const Change& change) {
    return change.kind == Change::Kind::kCompute && asks(change.value);
  };
  return !rule.script.empty() || std::ranges::any_of(rule.conditions, tests) ||
         std::ranges::any_of(rule.changes, computes);
}

// A host that has site files of its own follows them instead of the launch host's.
Result<std::optional<std::vector<Rule>>> rules_with_own_site(const plan::JobSpec& spec,
                                                             const plan::HostFacts& host) {
  if (!host.is_remote) return std::nullopt;
  // The Slurm plugin tells agents its folder. A relative one is the caller's, which the launch host has
  // resolved.
  const std::string told(host.environment.get(kSiteVariable).value_or(""));
  Policy own;
  RANKRUN_TRY(add_folder(own, told.starts_with('/') ? told : spec.policy.site_directory, Layer::kSite));
  if (own.files.empty()) return std::nullopt;
  std::ranges::copy_if(spec.policy.rules, std::back_inserter(own.rules),
                       [](const Rule& rule) { return rule.layer != Layer::kSite || rule.from_submission; });
  // A script's work at submission goes just before its work on the node.
  for (auto rule = own.rules.begin(); rule != own.rules.end(); ++rule) {
    if (!rule->from_submission) continue;
    std::rotate(std::ranges::find(own.rules.begin(), rule, rule->origin, &Rule::origin), rule, rule + 1);
  }
  return std::move(own.rules);
}

}  // namespace

class HostPolicy::Builder {
 public:
  Builder(const plan::JobSpec& spec, const plan::HostFacts& host, const std::vector<Rule>& rules,
          const PlaceVariables& place_variables)
      : spec_(spec),
        host_(host),
        rules_(rules),
        place_variables_(place_variables),
        ranks_(spec.layout.ranks_on(host.id)),
        start_({}, "the caller") {}

  Result<HostPolicy> build(const FactEditor& edit_facts) {
    RANKRUN_TRY(check_transport_interface(spec_.policy));
    begin_environment();
    libraries_ = library_rule(spec_, host_, result_.host_environment_);
    transport_ = transport_rule(spec_.policy);
    if (spec_.policy.fast_start) {
      fast_start_ = fast_start_rule(find_equipment(sysfs_root(result_.host_environment_)),
                                    spec_.layout.hosts().size() == 1);
    }
    Rank first = 0;
    std::optional<Facts> facts;
    for (const plan::Program& program : spec_.programs) {
      const IdSet ranks =
          plan::ranks_to_prepare(spec_, host_).common(IdSet::between(first, first + program.rank_count));
      first += program.rank_count;
      if (ranks.empty()) continue;
      const bool is_first = !facts;
      if (is_first) facts = gather_facts(program);
      facts->job.arguments = program.arguments;
      facts->job.directory = program.directory;
      if (edit_facts) edit_facts(*facts);
      RANKRUN_TRY(treat_program(program, ranks, *facts, is_first));
    }
    return std::move(result_);
  }

 private:
  bool is_explaining() const { return !spec_.policy.explained.empty(); }

  void begin_environment() {
    if (!is_explaining() && std::ranges::none_of(rules_, &Rule::locked)) {
      result_.host_environment_ = plan::inherited_environment(spec_, host_);
      start_ = TracedEnvironment(result_.host_environment_, "the caller");
      return;
    }
    start_ = TracedEnvironment(spec_.inherited.environment, "the caller");
    result_.host_environment_ = plan::inherited_environment(
        spec_, host_,
        [&](std::string_view stage, const Environment& after) { start_.become(after, stage, Layer::kNode); });
  }

  Facts gather_facts(const plan::Program& program) const {
    if (rules_.empty()) return {};
    Facts facts{job_facts(spec_, program),
                {host_.name, host_.is_remote ? host_.system_name : os::host_name()}};
    facts.job.local_ranks = static_cast<uint32_t>(ranks_.size());
    if (!needs_inquiry(rules_)) return facts;
    const Environment& environment = result_.host_environment_;
    if (std::ranges::any_of(rules_, may_ask_for_user)) read_user(facts.job, getuid(), os::own_groups());
    read_hardware(facts.node, sysfs_root(environment));
    facts.job.node_cpus = plan::held_cpu_count(spec_, host_, environment);
    return facts;
  }

  // --transport is the user's word on the command line, so it beats the files, except for their rules about
  // it.
  std::vector<const Rule*> in_order(const Rule& command_line) const {
    std::vector<const Rule*> order{&libraries_, &fast_start_};
    for (const bool about_transport : {false, true}) {
      if (about_transport) order.push_back(&transport_);
      for (const Rule& rule : rules_) {
        if (is_about_transport(rule) == about_transport) order.push_back(&rule);
      }
    }
    order.push_back(&command_line);
    return order;
  }

  Result<> treat_program(const plan::Program& program, const IdSet& ranks, const Facts& facts,
                         bool with_agent) {
    const Rule command_line = command_line_rule(program);
    Evaluator evaluator(in_order(command_line), facts);
    const bool tells_ranks_apart = is_explaining() || evaluator.mentions_rank();
    for (const Rank rank : ranks.ids()) {
      const plan::RankPlace place = plan::place_of(rank, spec_.layout, host_.id, ranks_);
      const auto variables = place_variables_(place);
      TracedEnvironment traced = start_;
      if (!variables.empty()) {
        Environment placed = traced.environment();
        plan::apply_edits(placed, variables);
        traced.become(placed, "built-in: the rank's place", Layer::kBuiltIn);
      }
      RANKRUN_ASSIGN(RuleEffects rule_effects, evaluator.apply_to_rank(traced, place));
      if (is_explaining()) explain_rank(traced, rule_effects, place);
      const bool is_shared = !tells_ranks_apart && (variables.empty() || !evaluator.has_used_lua());
      Group& group =
          result_.effects_.emplace_back(Group{is_shared ? ranks : IdSet::of(rank), std::move(rule_effects)});
      if (!is_shared) continue;
      if (variables.empty()) group.ready = traced.environment();
      break;
    }
    if (with_agent && !rules_.empty()) {
      RANKRUN_TRY(apply_to_agent(evaluator, program));
    }
    result_.warnings_.insert(evaluator.warnings().begin(), evaluator.warnings().end());
    return {};
  }

  void explain_rank(TracedEnvironment traced, const RuleEffects& rule_effects, const plan::RankPlace& place) {
    Environment identified = traced.environment();
    plan::add_identity(identified, spec_, place);
    traced.become(identified, kIdentityOrigin, Layer::kBuiltIn);
    collect_provenances(result_.provenances_, spec_.policy.explained, traced, rule_effects.limits, false,
                        IdSet::of(place.rank));
  }

  Result<> apply_to_agent(Evaluator& evaluator, const plan::Program& program) {
    Environment caller = spec_.inherited.environment;
    plan::apply_edits(caller, program.edits);
    TracedEnvironment traced(host_.is_remote ? host_.environment : spec_.inherited.environment,
                             "the agent's environment");
    const plan::RankPlace first = plan::place_of(ranks_.first(), spec_.layout, host_.id, ranks_);
    RANKRUN_ASSIGN(result_.agent_effects_, evaluator.apply_to_agent(traced, first, caller));
    if (is_explaining())
      collect_provenances(result_.provenances_, spec_.policy.explained, traced, result_.agent_effects_.limits,
                          true, ranks_);
    return {};
  }

  const plan::JobSpec& spec_;
  const plan::HostFacts& host_;
  const std::vector<Rule>& rules_;
  const PlaceVariables& place_variables_;
  IdSet ranks_;
  TracedEnvironment start_;
  Rule libraries_, fast_start_, transport_;
  HostPolicy result_;
};

Result<HostPolicy> HostPolicy::evaluate(const plan::JobSpec& spec, const plan::HostFacts& host,
                                        const PlaceVariables& place_variables, const FactEditor& edit_facts) {
  RANKRUN_ASSIGN(const auto own_rules, rules_with_own_site(spec, host));
  return Builder(spec, host, own_rules ? *own_rules : spec.policy.rules, place_variables).build(edit_facts);
}

size_t HostPolicy::effects_index(Rank rank) const {
  // They are in the order of their ranks.
  const auto after =
      std::ranges::upper_bound(effects_, rank, {}, [](const Group& group) { return group.ranks.first(); });
  return static_cast<size_t>(after - effects_.begin()) - 1;
}

Environment HostPolicy::environment_of(Rank rank,
                                       const std::vector<plan::VariableEdit>& place_variables) const {
  const Group& group = effects_.at(effects_index(rank));
  if (group.ready && place_variables.empty()) return *group.ready;
  Environment environment = host_environment_;
  plan::apply_edits(environment, place_variables);
  group.rule_effects.apply(environment);
  return environment;
}

bool HostPolicy::has_hooks() const {
  return !agent_effects_.hooks.empty() ||
         std::ranges::any_of(effects_, [](const Group& group) { return !group.rule_effects.hooks.empty(); });
}

std::vector<Error> apply_to_this_process(const RuleEffects& rule_effects) {
  if (!rule_effects.changes.empty()) {
    Environment environment = os::own_environment();
    rule_effects.apply(environment);
    os::replace_own_environment(environment);
  }
  std::vector<Error> problems;
  for (const plan::LimitChange& limit : rule_effects.limits) {
    const uint64_t hard = os::try_raising_hard_limit(limit.resource, limit.value).hard;
    const rlimit granted{std::min(limit.value, hard), hard};
    setrlimit(limit.resource, &granted);
    if (limit.value <= hard) continue;
    problems.push_back({format("{}: the hard {} limit is only {}", limit.origin,
                               os::limit_kind(limit.resource).name, os::limit_text(limit.resource, hard))});
  }
  return problems;
}

}  // namespace rankrun::policy
