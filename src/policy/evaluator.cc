#include "policy/evaluator.h"

#include <algorithm>
#include <cctype>
#include <span>

#include "base/secrets.h"
#include "policy/host_pattern.h"

namespace rankrun::policy {
namespace {

bool has_word(std::string_view code, std::string_view word) {
  const auto is_name_at = [&](size_t at) {
    return at < code.size() && (std::isalnum(static_cast<unsigned char>(code[at])) != 0 || code[at] == '_');
  };
  for (size_t at = code.find(word); at != std::string_view::npos; at = code.find(word, at + 1)) {
    if (!is_name_at(at - 1) && !is_name_at(at + word.size())) return true;
  }
  return false;
}

// Calls `visit` with each Lua expression of a rule, and its origin.
void visit_expressions(const Rule& rule,
                       const std::function<void(const std::string&, const std::string&)>& visit) {
  for (const Condition& condition : rule.conditions) {
    if (condition.fact != Condition::Fact::kLua) continue;
    for (const std::string& test : condition.choices) visit(test, condition.origin);
  }
  for (const Change& change : rule.changes) {
    if (change.kind == Change::Kind::kCompute) visit(change.value, change.origin);
  }
}

bool fact_matches(Condition::Fact fact, const std::string& choice, const Facts& facts) {
  using enum Condition::Fact;
  const JobFacts& job = facts.job;
  const auto is = [&](std::string_view value) { return !value.empty() && matches(choice, value); };
  const auto is_host = [&](std::string_view name) {
    return matches_host(choice, name) || matches_host(choice, name.substr(0, name.find('.')));
  };
  switch (fact) {
    case kHost:
      return is_host(facts.node.name) || (!facts.node.system_name.empty() && is_host(facts.node.system_name));
    case kPartition:
      return is(job.partition);
    case kUser:
      return is(job.user);
    case kGroup:
      return std::ranges::any_of(job.groups, is);
    case kAccount:
      return is(job.account);
    case kProgram:
      return !job.arguments.empty() && (is(job.arguments.front()) || is(base_name(job.arguments.front())));
    case kStarter:
      return is(job.starter);
    case kTransport:
      return is(job.transport);
    case kLua:
      break;
  }
  return false;
}

std::string rule_note(const Rule& rule) { return rule.name.empty() ? "" : format(" (rule {})", rule.name); }

}  // namespace

struct Evaluator::Pass {
  TracedEnvironment& traced;
  const Environment* caller = nullptr;  // only for an agent
  bool exact_names_only = false;
  RuleEffects rule_effects;
  std::vector<Change> locked_changes;
  std::vector<plan::LimitChange> locked_limits;

  bool is_for_agent() const { return caller != nullptr; }
};

std::string rule_place(const Rule& rule, std::string_view origin) {
  return rule.name.empty() ? std::string(origin) : format("{}: rule {}", origin, in_quotes(rule.name));
}

void RuleEffects::apply(Environment& environment) const {
  for (const Change& change : changes) apply_change(environment, change);
}

void RuleEffects::apply_locked(Environment& environment) const {
  for (const Change& change : std::span(changes).subspan(locked_from)) apply_change(environment, change);
}

Result<RuleEffects> Evaluator::apply_to_rank(TracedEnvironment& traced, const plan::RankPlace& place) {
  place_ = place;
  Pass pass{traced};
  return apply_rules(pass);
}

Result<RuleEffects> Evaluator::apply_to_agent(TracedEnvironment& traced, const plan::RankPlace& first,
                                              const Environment& caller, bool exact_names_only) {
  place_ = first;
  Pass pass{traced, &caller, exact_names_only};
  return apply_rules(pass);
}

Result<RuleEffects> Evaluator::apply_rules(Pass& pass) {
  if (sandbox_) sandbox_->set_rank(place_);
  for (const Rule* rule : rules_) {
    const bool forwards = std::ranges::count(rule->changes, Change::Kind::kForward, &Change::kind) > 0;
    // `forward` acts on the agent, whatever the scope of its rule.
    const bool is_relevant = pass.is_for_agent() ? rule->for_agent || forwards : rule->for_ranks;
    if (!is_relevant) continue;
    RANKRUN_ASSIGN(const bool chosen, applies(*rule, pass.traced.environment()));
    if (!chosen) continue;
    RANKRUN_TRY(rule->script.empty() ? follow(*rule, pass) : follow_script(*rule, pass));
  }
  // Locked changes are made again at the end, in case a later rule undid one.
  RuleEffects& rule_effects = pass.rule_effects;
  rule_effects.locked_from = rule_effects.changes.size();
  for (const Change& change : pass.locked_changes) {
    Environment after = pass.traced.environment();
    apply_change(after, change);
    const bool has_held = change.kind == Change::Kind::kUnset
                              ? after == pass.traced.environment()
                              : after.get(change.name) == pass.traced.environment().get(change.name);
    if (!has_held) apply_locked(change, pass.traced);
    rule_effects.changes.push_back(change);
  }
  rule_effects.limits.insert(rule_effects.limits.end(), pass.locked_limits.begin(), pass.locked_limits.end());
  return std::move(rule_effects);
}

Result<bool> Evaluator::applies(const Rule& rule, const Environment& environment) {
  for (const Condition& condition : rule.conditions) {
    RANKRUN_ASSIGN(const bool held, holds(condition, rule, environment));
    if (!held) return false;
  }
  return true;
}

Result<bool> Evaluator::holds(const Condition& condition, const Rule& rule, const Environment& environment) {
  for (const std::string& choice : condition.choices) {
    if (condition.fact != Condition::Fact::kLua) {
      if (fact_matches(condition.fact, choice, facts_)) return true;
      continue;
    }
    const auto value = sandbox().and_then([&](Sandbox* lua) { return lua->evaluate(choice, environment); });
    if (!value) return fail(located(rule_place(rule, condition.origin), value.error()));
    // A misspelt fact is nil, and must not turn a rule off in silence.
    if (std::holds_alternative<std::monostate>(*value)) {
      return fail(format("{}: the test {} gives nil", rule_place(rule, condition.origin), in_quotes(choice)),
                  "Check its names. To ask whether something is set, add ~= nil.");
    }
    if (const auto* flag = std::get_if<bool>(&*value); flag == nullptr || *flag) return true;
  }
  return false;
}

Result<> Evaluator::follow(const Rule& rule, Pass& pass) {
  const bool in_scope = pass.is_for_agent() ? rule.for_agent : rule.for_ranks;
  if (rule.rejection && in_scope)
    return fail(format("{} rejects the job: {}", rule_place(rule, rule.origin), *rule.rejection));
  for (const Change& change : rule.changes) {
    if (change.kind == Change::Kind::kForward) {
      if (!pass.is_for_agent()) continue;
      for (const std::string& entry : pass.caller->entries()) {
        const std::string name(Environment::name_of(entry));
        const bool is_spelled_out = name == change.name && name.find('*') == std::string::npos;
        const bool is_chosen = pass.exact_names_only ? is_spelled_out : matches(change.name, name);
        if (!is_chosen) continue;
        make_change({change.kind, name, std::string(pass.caller->get(name).value_or("")), change.origin},
                    rule, pass);
      }
    } else if (in_scope && change.kind == Change::Kind::kCompute) {
      const std::string place = rule_place(rule, change.origin);
      const auto value = sandbox().and_then(
          [&](Sandbox* lua) { return lua->evaluate(change.value, pass.traced.environment()); });
      if (!value) return fail(located(format("{}: computing {}", place, change.name), value.error()));
      const auto text = variable_text(*value);
      if (!text) {
        return fail(format("{}: the result for {} is {}", place, change.name, text.error().message),
                    format("{} must give a string or a number.", in_quotes(change.value)));
      }
      make_change({change.kind, change.name, *text, change.origin}, rule, pass);
    } else if (in_scope) {
      make_change(change, rule, pass);
    }
  }
  if (!in_scope) return {};
  auto& limits = rule.locked ? pass.locked_limits : pass.rule_effects.limits;
  limits.insert(limits.end(), rule.limits.begin(), rule.limits.end());
  // A rule of both scopes runs its programs once.
  if (!pass.is_for_agent() || !rule.for_ranks)
    pass.rule_effects.hooks.insert(pass.rule_effects.hooks.end(), rule.hooks.begin(), rule.hooks.end());
  return {};
}

Result<> Evaluator::follow_script(const Rule& rule, Pass& pass) {
  if (!script_changes_.contains(&rule)) {
    RANKRUN_ASSIGN(Sandbox* const lua, sandbox());
    RANKRUN_ASSIGN(ScriptEffects effects, lua->run_on_node(rule, pass.traced.environment()));
    for (std::string& message : effects.messages) warnings_.insert({std::move(message)});
    script_changes_[&rule] = std::move(effects.changes);
  }
  for (const Change& change : script_changes_[&rule]) make_change(change, rule, pass);
  return {};
}

void Evaluator::make_change(const Change& change, const Rule& rule, Pass& pass) {
  pass.rule_effects.changes.push_back(change);
  if (!rule.locked) return pass.traced.apply(change, rule.layer, rule_note(rule));
  // Now, so that later rules see it, and again at the end.
  apply_locked(change, pass.traced);
  pass.locked_changes.push_back(change);
}

void Evaluator::apply_locked(const Change& change, TracedEnvironment& traced) {
  const Environment before = traced.environment();
  Environment after = before;
  apply_change(after, change);
  const bool only_extends = change.kind == Change::Kind::kPrepend || change.kind == Change::Kind::kAppend;
  std::set<std::string_view> names{change.name};
  for (const std::string& entry : before.entries()) names.insert(Environment::name_of(entry));
  for (const std::string_view name : names) {
    const auto value = after.get(name);
    if (only_extends || !matches(change.name, name) || before.get(name) == value) continue;
    const TracedEnvironment::Entry* author = traced.author_of(name);
    if (author == nullptr || author->layer == Layer::kSite || author->layer == Layer::kBuiltIn) continue;
    const std::string state = !value                       ? " as unset"
                              : looks_secret(name, *value) ? ""
                                                           : " to " + in_quotes(*value);
    warnings_.insert({format("{} is locked{} by {}, which overrides {}", name, state, change.origin,
                             author->step.origin)});
  }
  traced.apply(change, Layer::kSite, ", locked");
}

Result<Sandbox*> Evaluator::sandbox() {
  if (!sandbox_) {
    RANKRUN_ASSIGN(sandbox_, Sandbox::create(facts_));
    sandbox_->set_rank(place_);
  }
  return sandbox_.get();
}

bool Evaluator::mentions_rank() const {
  bool found = false;
  for (const Rule* rule : rules_)
    visit_expressions(*rule,
                      [&](const std::string& code, const std::string&) { found |= has_word(code, "rank"); });
  return found;
}

Result<> check_lua_syntax(const std::vector<Rule>& rules) {
  if (!needs_inquiry(rules)) return {};
  RANKRUN_ASSIGN(const auto sandbox, Sandbox::create({}));
  Result<> outcome;
  for (const Rule& rule : rules) {
    RANKRUN_TRY(sandbox->check_script(rule));
    visit_expressions(rule, [&](const std::string& code, const std::string& origin) {
      const auto checked = sandbox->check_expression(code);
      if (!checked && outcome) outcome = fail(located(rule_place(rule, origin), checked.error()));
    });
  }
  return outcome;
}

}  // namespace rankrun::policy
