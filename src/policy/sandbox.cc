#include "policy/sandbox.h"

#include "os/files.h"
#include "policy/sandbox_code.h"
#include "policy/traced_environment.h"

namespace rankrun::policy {
namespace {

constexpr size_t kMaxScriptEffects = size_t{1} << 20;  // bytes
constexpr std::string_view kExpressionName = "Lua";

LuaValue lua_count(uint64_t value) { return static_cast<int64_t>(value); }
LuaValue lua_text_or_nil(const std::string& text) { return text.empty() ? LuaValue() : LuaValue(text); }

LuaTable lua_list(const std::vector<std::string>& items) {
  LuaTable list;
  for (const std::string& item : items) list.push_back({"", item});
  return list;
}

LuaTable job_table(const JobFacts& job) {
  return {{"id", job.id},
          {"size", lua_count(job.size)},
          {"nodes", lua_count(job.nodes)},
          {"node_cpus", job.local_ranks == 0 ? LuaValue() : lua_count(job.node_cpus)},
          {"local_ranks", job.local_ranks == 0 ? LuaValue() : lua_count(job.local_ranks)},
          {"user", job.user},
          {"uid", lua_count(job.uid)},
          {"gid", lua_count(job.gid)},
          {"groups", lua_list(job.groups)},
          {"partition", lua_text_or_nil(job.partition)},
          {"account", lua_text_or_nil(job.account)},
          {"starter", job.starter},
          {"transport", lua_text_or_nil(job.transport)},
          {"directory", job.directory},
          {"program", job.arguments.empty() ? "" : job.arguments.front()},
          {"arguments", lua_list(job.arguments)}};
}

LuaTable node_table(const NodeFacts& node) {
  LuaTable devices;
  uint64_t contexts = 0;
  for (const FabricDevice& device : node.devices) {
    if (device.is_active) contexts += device.contexts;
    devices.push_back({"", LuaTable{{"name", device.name},
                                    {"active", device.is_active},
                                    {"contexts", lua_count(device.contexts)},
                                    {"free_contexts", lua_count(device.free_contexts)}}});
  }
  return {{"name", node.name},
          {"cpus", lua_count(node.cpus)},
          {"memory", lua_count(node.memory)},
          {"devices", std::move(devices)},
          {"contexts", lua_count(contexts)}};
}

std::string text_argument(const Lua::Arguments& arguments, size_t index) {
  return index < arguments.size() ? variable_text(arguments[index]).value_or("") : "";
}

// Only a plain file, since reading anything else could wait for ever.
Result<LuaValue> read_file_for_lua(const Lua::Arguments& arguments) {
  const std::string path = text_argument(arguments, 0);
  const auto status = os::file_status(path);
  if (!status || !S_ISREG(status->st_mode)) return LuaValue();
  auto contents = os::read_file(path, kMaxPolicyFileSize);
  return contents ? LuaValue(std::move(*contents)) : LuaValue();
}

// The place of an error inside an expression says nothing.
Error without_expression_line(Error error) {
  const std::string prefix = format("{}:1: ", kExpressionName);
  if (error.message.starts_with(prefix)) error.message.erase(0, prefix.size());
  return error;
}

// Lua keeps only the end of a long path, and some of its errors name no place.
Error in_script(const Rule& rule, Error error) {
  std::string& message = error.message;
  const size_t colon = message.find(':');
  if (message.starts_with("...") && colon != std::string::npos &&
      rule.origin.ends_with(message.substr(3, colon - 3)))
    message.replace(0, colon, rule.origin);
  return message.starts_with(rule.origin) ? error : located(rule.origin, error);
}

}  // namespace

Result<std::unique_ptr<Sandbox>> Sandbox::create(const Facts& facts) {
  RANKRUN_ASSIGN(Lua lua, Lua::create());
  auto sandbox = std::make_unique<Sandbox>(std::move(lua));
  sandbox->define_environment();
  sandbox->define_script_functions();
  sandbox->lua_.set("job", job_table(facts.job));
  if (!facts.node.name.empty()) sandbox->lua_.set("node", node_table(facts.node));
  RANKRUN_TRY(sandbox->lua_.run(kSandboxPrelude, "=sandbox"));
  return sandbox;
}

void Sandbox::define_environment() {
  lua_.define("host_get", [this](const Lua::Arguments& arguments) -> Result<LuaValue> {
    const auto value = environment_->get(text_argument(arguments, 0));
    return value ? LuaValue(std::string(*value)) : LuaValue();
  });
  lua_.define("host_all", [this](const Lua::Arguments&) -> Result<LuaValue> {
    LuaTable all;
    for (const std::string& entry : environment_->entries()) {
      const size_t equals = entry.find('=');
      if (equals != 0 && equals != std::string::npos)
        all.push_back({entry.substr(0, equals), entry.substr(equals + 1)});
    }
    return all;
  });
  lua_.define("host_set", [this](const Lua::Arguments& arguments) { return set_variable(arguments); });
  lua_.define("read_file", read_file_for_lua);
}

void Sandbox::define_script_functions() {
  lua_.define("host_option", [this](const Lua::Arguments& arguments) { return set_option(arguments); });
  lua_.define("host_say", [this](const Lua::Arguments& arguments) -> Result<LuaValue> {
    RANKRUN_TRY(charge(text_argument(arguments, 0).size()));
    effects_.messages.push_back(text_argument(arguments, 0));
    return LuaValue();
  });
  lua_.define("reject", [this](const Lua::Arguments& arguments) -> Result<LuaValue> {
    rejection_ = Error{text_argument(arguments, 0), lua_.caller()};
    return fail(rejection_->message);
  });
}

// What a script leaves behind lies outside Lua's own memory, and so has a budget of its own.
Result<> Sandbox::charge(size_t bytes) {
  effects_size_ += bytes + sizeof(Change);
  if (effects_size_ <= kMaxScriptEffects) return {};
  return fail(
      format("{}: more than {} KiB of settings and messages", lua_.caller(), kMaxScriptEffects >> 10));
}

Result<LuaValue> Sandbox::set_variable(const Lua::Arguments& arguments) {
  if (!edited_) return fail("only a script can change env");
  Change change{Change::Kind::kUnset, text_argument(arguments, 0), "", lua_.caller()};
  if (!is_variable_name(change.name))
    return fail(format("{}: {} is not a variable's name", change.origin, in_quotes(change.name)));
  if (arguments.size() > 1 && !std::holds_alternative<std::monostate>(arguments[1])) {
    const auto value = variable_text(arguments[1]);
    if (!value) return fail(format("{}: {} cannot be {}", change.origin, change.name, value.error().message));
    change.kind = Change::Kind::kSet;
    change.value = *value;
  }
  RANKRUN_TRY(charge(change.name.size() + change.value.size()));
  apply_change(*edited_, change);
  effects_.changes.push_back(std::move(change));
  return LuaValue();
}

Result<LuaValue> Sandbox::set_option(const Lua::Arguments& arguments) {
  OptionSetting option{.origin = lua_.caller()};
  const auto name = option_named(text_argument(arguments, 0));
  if (!name) return fail(located(option.origin, name.error()));
  option.name = *name;
  const LuaValue value = arguments.size() > 1 ? arguments[1] : LuaValue();
  if (const auto* flag = std::get_if<bool>(&value); flag == nullptr || !*flag) {
    const auto text = variable_text(value);
    if (!text) return fail(format("{}: {} cannot be {}", option.origin, option.name, text.error().message));
    option.value = *text;
  }
  RANKRUN_TRY(charge(option.name.size() + option.value.value_or("").size()));
  effects_.options.push_back(std::move(option));
  return LuaValue();
}

void Sandbox::set_rank(const plan::RankPlace& place) {
  lua_.set("rank", LuaTable{{"id", lua_count(place.rank)},
                            {"local_id", lua_count(place.local_rank)},
                            {"node", lua_count(place.node)}});
}

Result<LuaValue> Sandbox::evaluate(const std::string& expression, const Environment& environment) {
  environment_ = &environment;
  return lua_.run("return " + expression, format("={}", kExpressionName)).map_error(without_expression_line);
}

Result<> Sandbox::check_expression(const std::string& expression) {
  return lua_.check_syntax("return " + expression, format("={}", kExpressionName))
      .map_error(without_expression_line);
}

Result<> Sandbox::check_script(const Rule& rule) {
  return lua_.check_syntax(rule.script, "@" + rule.origin).map_error([&](const Error& error) {
    return in_script(rule, error);
  });
}

Result<ScriptEffects> Sandbox::run_on_node(const Rule& rule, const Environment& environment) {
  return run_script(rule, environment, {});
}

Result<ScriptEffects> Sandbox::run_at_submission(const Rule& rule, const Environment& environment,
                                                 LuaTable options, LuaTable slurm_job) {
  return run_script(rule, environment, std::move(options), std::move(slurm_job));
}

Result<ScriptEffects> Sandbox::run_script(const Rule& rule, const Environment& environment,
                                          const LuaValue& options, const LuaValue& slurm_job) {
  environment_ = &edited_.emplace(environment);
  effects_size_ = 0;
  auto ran = lua_.run(kScriptDriver, "=script", {rule.script, "@" + rule.origin, options, slurm_job});
  edited_.reset();
  if (rejection_) {
    return fail(format("{} rejects the job: {}",
                       rejection_->advice.empty() ? rule.origin : rejection_->advice, rejection_->message));
  }
  if (ran) return std::exchange(effects_, {});
  return fail(in_script(rule, ran.error()));
}

}  // namespace rankrun::policy
