#include "plan/open_mpi_hosts.h"

#include <algorithm>
#include <set>

#include "base/host_list.h"
#include "base/text.h"
#include "plan/layout.h"

namespace rankrun::plan::open_mpi {
namespace {

constexpr std::string_view kLineForm = "Write: [USER@]HOST [slots=N] [max_slots=M] [port=P].";

Result<uint32_t> slot_count(std::string_view host, std::string_view text) {
  const auto count = parse_integer<uint32_t>(text);
  if (count && *count <= kMaxRanks) return *count;
  return fail(format("the slot count of {} must be a whole number from 0 to {}, not {}", in_quotes(host),
                     kMaxRanks, in_quotes(text)));
}

Result<> add_mention(Mention mention, HostList& list) {
  if (list.mentions.size() == kMaxHosts) return fail(format("more than {} hosts are listed", kMaxHosts));
  list.mentions.push_back(std::move(mention));
  return {};
}

// `word` is a relative name, or anything that rankrun's own lists take, such as "user@n[1-4]". `settings` has
// all else that is known of those hosts.
Result<> add_mentions(std::string_view word, Mention settings, HostList& list) {
  if (word.starts_with('+')) {
    settings.host.name = lowercase(word);
    return add_mention(std::move(settings), list);
  }
  HostTable table;
  RANKRUN_TRY(table.add_list(word));
  for (const Host& named : table.hosts()) {
    Mention mention = settings;
    mention.host.name = named.name;
    if (!named.user.empty()) mention.host.user = named.user;
    if (named.slots_given) mention.host.slots = named.slots;
    mention.host.slots_given |= named.slots_given;
    RANKRUN_TRY(add_mention(std::move(mention), list));
  }
  return {};
}

// A line's words, with "slots = 4" closed up and no comment.
std::vector<std::string> words_of_line(std::string_view line) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::string plain(line.substr(0, std::min(line.find('#'), line.find("//"))));
  for (size_t at = plain.find(kNoBreakSpace); at != std::string::npos; at = plain.find(kNoBreakSpace, at))
    plain.replace(at, kNoBreakSpace.size(), "  ");
  std::vector<std::string> joined;
  for (const std::string_view word : words(plain)) {
    const bool continues = !joined.empty() && (word.starts_with('=') || joined.back().ends_with('='));
    if (!continues) joined.emplace_back();
    joined.back() += word;
  }
  return joined;
}

Result<> apply_host_key(std::string_view host_name, std::string_view word, Mention& mention) {
  const std::string key = lowercase(word.substr(0, word.find('=')));
  const std::string_view value = word.substr(key.size() + 1);
  const auto is_one_of = [&](std::string_view keys) { return matches_any(words(keys), key); };
  if (is_one_of("slots slot cpu count")) {
    RANKRUN_ASSIGN(mention.host.slots, slot_count(host_name, value));
    mention.host.slots_given = true;
  } else if (is_one_of("max*slots slots*max max*cpu cpu*max max*count count*max")) {
    RANKRUN_ASSIGN(mention.max_slots, slot_count(host_name, value));
  } else if (is_one_of("user user*name")) {
    mention.host.user = value;
  } else if (key == "port") {
    mention.host.port = parse_integer<uint16_t>(value).value_or(0);
    if (mention.host.port == 0) return fail(format("{} is not a port", in_quotes(word)));
  } else {
    return fail(format("{} is not a known setting of a host", in_quotes(word)), std::string(kLineForm));
  }
  return {};
}

Result<> read_host_line(const std::vector<std::string>& fields, HostList& list) {
  // A rank file may serve as a host file.
  if (fields[0] == "rank" && fields.size() > 1 && fields[1].find('=') != std::string::npos)
    return add_mentions(fields[1].substr(fields[1].find('=') + 1), {{.slots_given = true}}, list);

  Mention settings;
  for (size_t i = 1; i < fields.size(); ++i) {
    // Open MPI passes over other words, such as those of Grid Engine's PE_HOSTFILE.
    if (fields[i].find('=') != std::string::npos) {
      RANKRUN_TRY(apply_host_key(fields[0], fields[i], settings));
    } else if (i == 1) {
      settings.cpus = parse_slot_list(fields[i]);
    }
  }
  if (settings.max_slots > 0 && !settings.host.slots_given) {
    settings.host.slots = settings.max_slots;
    settings.host.slots_given = true;
  }
  if (settings.max_slots > 0 && settings.max_slots < settings.host.slots) {
    return fail(format("{} has {}, which is more than its max_slots", in_quotes(fields[0]),
                       counted(settings.host.slots, "slot")));
  }
  return add_mentions(fields[0], std::move(settings), list);
}

}  // namespace

Result<> read_host_option(std::string_view text, HostList& list) {
  for (std::string_view word : split_host_list(text)) {
    Mention settings{{.slots_given = true}};
    const size_t colon = word.rfind(':');
    const bool may_have_count = colon != std::string_view::npos && !lowercase(word).starts_with("+e") &&
                                (colon == word.find(':') || word.substr(0, colon).ends_with(']'));
    if (may_have_count) {
      const std::string_view count = word.substr(colon + 1);
      word = word.substr(0, colon);
      settings.host.slots_given = count != "*" && count != "auto";
      RANKRUN_ASSIGN(settings.host.slots, settings.host.slots_given ? slot_count(word, count) : 1);
    }
    if (word.empty()) return fail("a host's name is missing");
    // "+e" takes whole hosts, and so does "+n1" unless it has a count.
    if (word.starts_with('+') && !may_have_count) settings.host.slots_given = false;
    RANKRUN_TRY(add_mentions(word, std::move(settings), list));
  }
  return {};
}

Result<> read_host_file(std::string_view contents, std::string_view file_name, HostList& list) {
  const auto lines = text_lines(contents);
  if (!lines) return fail(located(file_name, lines.error()));
  list.is_from_file = true;
  std::set<std::string> left_out;
  for (size_t i = 0; i < lines->size(); ++i) {
    const std::vector<std::string> fields = words_of_line((*lines)[i]);
    if (fields.empty()) continue;
    if (fields[0].starts_with('^')) {
      left_out.insert(fields[0].substr(1));
      continue;
    }
    const Result<> read = read_host_line(fields, list);
    if (!read) return fail(located(format("{}:{}", file_name, i + 1), read.error()));
  }
  std::erase_if(list.mentions, [&](const Mention& mention) { return left_out.contains(mention.host.name); });
  return {};
}

std::optional<CpuChoice> parse_slot_list(std::string_view list) {
  CpuChoice choice;
  for (const std::string_view group : split(list, ';')) {
    std::optional<uint32_t> socket;
    for (std::string_view item : split(group, ',')) {
      // "S1" is a whole socket.
      const bool names_socket = item.starts_with('S') || item.starts_with('s');
      if (names_socket) item.remove_prefix(1);
      if (const size_t colon = item.find(':'); colon != std::string_view::npos || names_socket) {
        socket = parse_integer<uint32_t>(item.substr(0, colon));
        if (!socket) return std::nullopt;
        item = colon == std::string_view::npos ? "*" : item.substr(colon + 1);
      }
      if (item.starts_with('C') || item.starts_with('c')) item.remove_prefix(1);
      const auto cores = item == "*" ? IdSet() : IdSet::from_text(item);
      if (!cores || (!cores->empty() && cores->ranges().back().end > kMaxRanks)) return std::nullopt;
      choice.picks.push_back({socket, *cores});
    }
  }
  return choice;
}

}  // namespace rankrun::plan::open_mpi
