#include "cli/command_line.h"

#include "base/version.h"
#include "cli/options.h"

namespace rankrun::cli {
namespace {

constexpr std::string_view kSeeHelp = "See rankrun --help.";

const Option* find_option(std::string_view name) {
  for (const OptionGroup& group : native_options()) {
    for (const Option& option : group.options) {
      for (const std::string_view spelling : words(option.names)) {
        if (spelling == name) return &option;
      }
    }
  }
  return nullptr;
}

std::string_view without_dashes(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('-'), name.size()));
}

tl::unexpected<Error> unknown_option(std::string_view name) {
  std::vector<std::string_view> bare_names;
  for (const OptionGroup& group : native_options()) {
    for (const Option& option : group.options) {
      for (const std::string_view spelling : words(option.names))
        bare_names.push_back(without_dashes(spelling));
    }
  }
  const auto guess = nearest(lowercase(without_dashes(name)), bare_names);
  const std::string_view dashes = guess && find_option("-" + std::string(*guess)) != nullptr ? "-" : "--";
  return fail("unknown option " + in_quotes(name),
              guess ? format("Did you mean {}{}? {}", dashes, *guess, kSeeHelp) : std::string(kSeeHelp));
}

// Reads the option at `next`, and moves past it and its value.
Result<> parse_option(Parsing& parsing, const std::vector<std::string>& arguments, size_t& next) {
  const std::string_view word = arguments[next++];
  std::string_view name = word.substr(0, word.find('='));
  std::optional<std::string_view> value;
  if (name.size() < word.size()) value = word.substr(name.size() + 1);
  if (word.starts_with("-n") && parse_integer<uint64_t>(word.substr(2))) {
    name = "-n";
    value = word.substr(2);
  }

  const Option* option = find_option(name);
  if (option != nullptr && !option->value.empty() && !value && next < arguments.size())
    value = arguments[next++];
  return apply_option(parsing.request, parsing.caller, name, value);
}

std::string help_text() {
  std::string text =
      "Usage: rankrun [OPTION...] PROGRAM [ARGUMENT...]\n"
      "Starts an MPI, OpenSHMEM or plain program as a parallel job.\n\n"
      "  rankrun -n 4 ./app                  on this machine\n"
      "  rankrun --hosts n1:2,n2:2 ./app     over ssh\n"
      "  rankrun ./app                       on a batch job's whole allocation\n";
  for (const OptionGroup& group : native_options()) {
    text += format("\n{}:\n", group.title);
    for (const Option& option : group.options) {
      if (option.help.empty()) continue;
      auto spellings = words(option.names);
      spellings.resize(std::min<size_t>(spellings.size(), 2));
      text += format("  {:<26}{}\n", format("{} {}", join(spellings, ", "), option.value), option.help);
    }
  }
  return text +
         "\nThe exit status is that of the first rank to fail or abort (128+S for signal S),\n"
         "or 124 time limit, 125 rankrun failed, 126 not executable, 127 not found.\n";
}

}  // namespace

Result<> apply_option(Request& request, const Environment& caller, std::string_view name,
                      std::optional<std::string_view> value) {
  const Option* option = find_option(name);
  if (option == nullptr) return unknown_option(name);
  if (option->value.empty() && value) return fail(format("{} takes no value", name), std::string(kSeeHelp));
  if (!option->value.empty() && !value)
    return fail(format("{} needs a value: {} {}", name, name, option->value));
  Parsing parsing{request, caller};
  auto applied = option->apply(parsing, value.value_or(""));
  if (!applied) return fail(format("{} {}", name, applied.error().message), applied.error().advice);
  return {};
}

Result<Request> parse_command_line(std::string_view /*invoked_as*/, const std::vector<std::string>& arguments,
                                   const Environment& caller, Request defaults) {
  Request request = std::move(defaults);
  Parsing parsing{request, caller};
  size_t next = 0;
  while (next < arguments.size() && arguments[next].starts_with('-')) {
    if (arguments[next] == "--") {
      ++next;
      break;
    }
    RANKRUN_TRY(parse_option(parsing, arguments, next));
    if (request.action != Request::Action::kLaunch) return request;
  }
  if (next == arguments.size())
    return fail("no program is named", "Try: rankrun -n 4 ./program. See rankrun --help.");
  request.program.arguments.assign(arguments.begin() + static_cast<ptrdiff_t>(next), arguments.end());
  return request;
}

std::string information_text(const Request& request) {
  return request.action == Request::Action::kVersion ? format("rankrun {}\n", version()) : help_text();
}

}  // namespace rankrun::cli
