#include "plan/hosts.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"
#include "plan/layout.h"

namespace rankrun::plan {
namespace {

constexpr std::string_view kHostForms = "Write host, host:N, host slots=N, user@host, n[01-16] or [IPv6]:N.";

// One word of a list, with the `name=value` words that follow it.
struct Mention {
  std::string_view pattern;
  std::string_view user;
  std::optional<uint32_t> slots;
  uint16_t port = 0;
  std::string_view binding;
};

// A leading '-' is refused everywhere, so that ssh can never take a name for an option.
bool is_plain_name(std::string_view name) {
  const auto plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '_' || c == '-';
  };
  return !name.empty() && name.front() != '-' && name.size() <= kMaxHostName &&
         std::ranges::all_of(name, plain);
}

bool is_ipv6_address(std::string_view text) {
  const size_t zone = text.find('%');
  if (zone != std::string_view::npos && !is_plain_name(text.substr(zone + 1))) return false;
  in6_addr address{};
  return inet_pton(AF_INET6, std::string(text.substr(0, zone)).c_str(), &address) == 1;
}

bool is_user_name(std::string_view user) { return std::ranges::all_of(split(user, '@'), is_plain_name); }

tl::unexpected<Error> wrong_slots(const Mention& mention, std::string_view text) {
  return fail(format("the slot count of {} must be a whole number from 1 to {}, not {}",
                     in_quotes(mention.pattern), kMaxRanks, in_quotes(text)),
              std::string(kHostForms));
}

Result<> set_slots(Mention& mention, std::string_view text) {
  if (mention.slots) return fail(format("{} is given two slot counts", in_quotes(mention.pattern)));
  mention.slots = parse_integer<uint32_t>(text);
  if (!mention.slots || *mention.slots > kMaxRanks) return wrong_slots(mention, text);
  return {};
}

Result<Mention> parse_mention(std::string_view word) {
  Mention mention;
  if (const size_t at = word.rfind('@'); at != std::string_view::npos) {
    mention.user = word.substr(0, at);
    if (mention.user.empty()) return fail(format("{} has no user before the '@'", in_quotes(word)));
    word.remove_prefix(at + 1);
  }
  const size_t colon = word.rfind(':');
  const bool has_count = colon != std::string_view::npos && !is_ipv6_address(word) && !word.ends_with(']');
  mention.pattern = has_count ? word.substr(0, colon) : word;
  if (has_count) {
    RANKRUN_TRY(set_slots(mention, word.substr(colon + 1)));
  }
  if (mention.pattern.starts_with('[') && mention.pattern.ends_with(']')) {
    const std::string_view inside = mention.pattern.substr(1, mention.pattern.size() - 2);
    if (is_ipv6_address(inside)) mention.pattern = inside;
  }
  return mention;
}

// The settings are those of Open MPI's and Hydra's host files.
Result<> apply_setting(Mention& mention, std::string_view word) {
  const std::string name = lowercase(word.substr(0, word.find('=')));
  const std::string_view value = word.substr(name.size() + 1);
  if (name == "slots" || name == "cpu" || name == "count") return set_slots(mention, value);
  if (name == "user" || name == "username") {
    mention.user = value;
    return {};
  }
  if (name == "port") {
    mention.port = parse_integer<uint16_t>(value).value_or(0);
    return mention.port != 0 ? Result<>() : fail(format("{} is not a port", in_quotes(word)));
  }
  if (name == "max_slots" || name == "max-slots")
    return mention.slots ? Result<>() : set_slots(mention, value);
  if (name == "binding" && !value.empty()) {
    mention.binding = value;
    return {};
  }
  return fail(format("{} is not a known setting of a host", in_quotes(word)), std::string(kHostForms));
}

// Closes up "slots = 4" and "host : 4", turns no-break spaces into plain ones and drops comments.
std::string tidied(std::string_view list) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::string plain;
  for (const std::string_view line : split(list, '\n')) plain.append(line.substr(0, line.find('#'))) += ' ';
  for (size_t at = plain.find(kNoBreakSpace); at != std::string::npos; at = plain.find(kNoBreakSpace, at))
    plain.replace(at, 2, "  ");
  std::string tidy;
  std::string_view previous;
  for (const std::string_view word : words(plain)) {
    const bool continues = word.starts_with('=') || previous.ends_with('=') ||
                           (word.starts_with(':') && !word.starts_with("::")) ||
                           (previous.ends_with(':') && !previous.ends_with("::"));
    tidy.append(continues ? "" : " ").append(word);
    previous = word;
  }
  return tidy;
}

// A comma ends a word, except in "binding=user:0,1". `list` is tidy.
std::vector<std::string_view> words_of_list(std::string_view list) {
  std::vector<std::string_view> all;
  const std::string lowered = lowercase(list);
  for (size_t start = 0; start < list.size();) {
    const size_t binding = std::min(lowered.find(" binding=", start), list.size());
    std::ranges::copy(split_host_list(list.substr(start, binding - start)), std::back_inserter(all));
    start = std::min(list.find(' ', binding + 1), list.size());
    if (binding < list.size()) all.push_back(list.substr(binding + 1, start - binding - 1));
  }
  return all;
}

Result<std::vector<Mention>> parse_mentions(std::string_view list) {
  std::vector<Mention> mentions;
  for (const std::string_view word : words_of_list(list)) {
    if (word.find('=') == std::string_view::npos || word.starts_with('-')) {
      RANKRUN_ASSIGN(mentions.emplace_back(), parse_mention(word));
    } else if (mentions.empty()) {
      return fail(format("{} has no host before it", in_quotes(word)), std::string(kHostForms));
    } else {
      RANKRUN_TRY(apply_setting(mentions.back(), word));
    }
  }
  return mentions;
}

}  // namespace

std::string fold_names(const std::vector<Host>& hosts) {
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const Host& host : hosts) names.push_back(host.name);
  return fold_host_list(names);
}

Result<> HostTable::add(Host host) {
  if (!is_plain_name(host.name) && !is_ipv6_address(host.name)) {
    return fail(format("{} is not a host name or address", in_quotes(host.name)));
  }
  if (!host.user.empty() && !is_user_name(host.user)) {
    return fail(format("{} is not a user name", in_quotes(host.user)));
  }
  if (mentions_.size() == kMaxHosts) return fail(format("more than {} hosts are listed", kMaxHosts));
  const auto [position, is_new] = positions_.try_emplace(host.name, hosts_.size());
  mentions_.emplace_back(position->second, host.slots);
  if (is_new) {
    hosts_.push_back(std::move(host));
    return {};
  }
  Host& known = hosts_[position->second];
  if (known.user.empty()) known.user = host.user;
  if (!host.user.empty() && host.user != known.user) {
    return fail(format("{} is listed for two users, {} and {}", host.name, known.user, host.user));
  }
  if (known.port == 0) known.port = host.port;
  if (known.binding.empty()) known.binding = host.binding;
  if (!host.binding.empty() && host.binding != known.binding) {
    return fail(format("{} is listed with two bindings, {} and {}", host.name, in_quotes(known.binding),
                       in_quotes(host.binding)));
  }
  known.slots += host.slots;
  known.slots_given = true;
  if (known.slots > kMaxRanks) return fail(format("{} has more than {} slots", host.name, kMaxRanks));
  return {};
}

Result<> HostTable::add_list(std::string_view list) {
  const std::string tidy = tidied(list);
  RANKRUN_ASSIGN(const auto mentions, parse_mentions(tidy));
  for (const Mention& mention : mentions) {
    if (mention.slots == 0U && !allows_hydras_forms_) return wrong_slots(mention, "0");
    if (!mention.binding.empty() && !allows_hydras_forms_)
      return fail("a host's own binding= is read only by mpiexec", "Give one binding for all hosts.");
    RANKRUN_ASSIGN(auto names, expand_host_list(mention.pattern));
    if (names.empty()) return fail("a host's name is missing", std::string(kHostForms));
    for (std::string& name : names) {
      // ssh would take "4" for the address 0.0.0.4; the user almost surely meant a count.
      if (name.find_first_not_of("0123456789") == std::string::npos)
        return fail(format("{} is a number, not a host", in_quotes(name)), std::string(kHostForms));
      RANKRUN_TRY(add({std::move(name), std::string(mention.user), mention.slots.value_or(1),
                       mention.slots.has_value(), mention.port, std::string(mention.binding)}));
    }
  }
  return {};
}

Result<> HostTable::add_file(std::string_view contents, std::string_view file_name) {
  const auto lines = text_lines(contents);
  if (!lines) return fail(located(file_name, lines.error()));
  const size_t mentions_before = mentions_.size();
  for (size_t i = 0; i < lines->size(); ++i) {
    if (auto added = add_list((*lines)[i]); !added) {
      return fail(located(format("{}:{}", file_name, i + 1), added.error()));
    }
  }
  if (mentions_.size() == mentions_before) return fail(format("{}: no host is listed", file_name));
  return {};
}

std::vector<HostTurn> HostTable::turns() const {
  std::vector<HostTurn> turns;
  turns.reserve(mentions_.size());
  for (const auto& [position, slots] : mentions_) turns.push_back({hosts_[position].name, slots});
  return turns;
}

const Host* HostTable::find(const std::string& name) const {
  const auto position = positions_.find(name);
  return position == positions_.end() ? nullptr : &hosts_[position->second];
}

}  // namespace rankrun::plan
