#include "ctl/probe.h"

#include <sodium.h>

#include <array>
#include <span>

#include "base/secrets.h"
#include "base/shell_words.h"
#include "base/text.h"

namespace rankrun::ctl {
namespace {

constexpr std::string_view kRecordMark = "RANKRUN-PROBE ";
constexpr size_t kBytesPerLine = 400;

Json strings_json(const std::map<std::string, std::string>& strings) {
  return Json::Object(strings.begin(), strings.end());
}

Result<std::map<std::string, std::string>> strings_from(const Json& json, std::string_view name) {
  const auto* members = json[name].as<Json::Object>();
  if (members == nullptr) return fail(format("a rank has no {}", name));
  std::map<std::string, std::string> strings;
  for (const auto& [key, member] : *members) {
    if (member.as<std::string>() == nullptr) return fail(format("{} is not text", in_quotes(key)));
    strings[key] = *member.as<std::string>();
  }
  return strings;
}

}  // namespace

std::string short_digest(std::string_view bytes) {
  std::array<unsigned char, crypto_generichash_BYTES_MIN> digest{};
  crypto_generichash(digest.data(), digest.size(),
                     reinterpret_cast<const unsigned char*>(std::to_address(bytes.begin())), bytes.size(),
                     nullptr, 0);
  return to_hex({reinterpret_cast<const char*>(digest.data()), 2});
}

std::string without_secrets(std::vector<std::string> command) {
  bool follows_secret_name = false;  // as in Hydra's -genv NAME VALUE
  for (std::string& word : command) {
    if (follows_secret_name && !word.starts_with('-')) {
      word = "(secret)";
      follows_secret_name = false;
      continue;
    }
    const bool is_bare_name = word.find_first_of("=/") == std::string::npos;
    follows_secret_name = is_bare_name && has_secret_name(word);
    if (!looks_secret("", word)) continue;
    // The name before '=' is kept, unless that '=' lies inside a URL.
    const size_t equals = word.find('=');
    const bool has_name = equals != std::string::npos && equals < word.find(':');
    word = (has_name ? word.substr(0, equals + 1) : "") + "(secret)";
  }
  return command_text(command);
}

Json rank_probe_json(const RankProbe& rank) {
  return Json::Object{
      {"rank", rank.rank}, {"facts", strings_json(rank.facts)}, {"variables", strings_json(rank.variables)}};
}

Result<RankProbe> rank_probe_from(const Json& json) {
  const auto* rank = json["rank"].as<int64_t>();
  if (rank == nullptr || *rank < 0 || *rank > INT32_MAX) return fail("a rank has no number");
  RankProbe probe{static_cast<Rank>(*rank)};
  RANKRUN_ASSIGN(probe.facts, strings_from(json, "facts"));
  RANKRUN_ASSIGN(probe.variables, strings_from(json, "variables"));
  return probe;
}

Json probe_json(const Probe& probe) {
  Json::Array ranks;
  for (const RankProbe& rank : probe.ranks) ranks.push_back(rank_probe_json(rank));
  return Json::Object{
      {"probe_version", kProbeVersion}, {"launcher", probe.launcher}, {"ranks", std::move(ranks)}};
}

Result<Probe> probe_from(const Json& json) {
  const auto* format_version = json["probe_version"].as<int64_t>();
  const auto* launcher = json["launcher"].as<std::string>();
  const auto* ranks = json["ranks"].as<Json::Array>();
  if (format_version != nullptr && *format_version != kProbeVersion)
    return fail(format("it has format {}, and this rankctl reads format {}", *format_version, kProbeVersion),
                "Use the rankctl that saved it.");
  if (format_version == nullptr || launcher == nullptr || ranks == nullptr || ranks->empty())
    return fail("it was not written by rankctl probe");
  Probe probe{*launcher};
  for (const Json& rank : *ranks) {
    RANKRUN_ASSIGN(probe.ranks.emplace_back(), rank_probe_from(rank));
  }
  return probe;
}

std::vector<std::string> record_lines(std::string_view sender, std::string_view record) {
  const size_t count = (record.size() + kBytesPerLine - 1) / kBytesPerLine;
  std::vector<std::string> lines;
  for (size_t i = 0; i < count; ++i) {
    const std::string body =
        format("{} {} {} {}", sender, i, count, to_hex(record.substr(i * kBytesPerLine, kBytesPerLine)));
    lines.push_back(format("{}{} {}\n", kRecordMark, body, short_digest(body)));
  }
  return lines;
}

Result<std::vector<std::string>> records_in(std::string_view output) {
  struct Parts {
    size_t count = 0;
    std::map<size_t, std::string> pieces;
  };
  std::map<std::string_view, Parts> senders;
  for (const std::string_view line : split(output, '\n')) {
    const size_t mark = line.rfind(kRecordMark);
    const auto fields = words(mark == std::string_view::npos ? "" : line.substr(mark + kRecordMark.size()));
    if (fields.size() != 5 || fields[4] != short_digest(join(std::span(fields).first(4), " "))) continue;
    senders[fields[0]].count = parse_integer<size_t>(fields[2]).value_or(0);
    senders[fields[0]].pieces[parse_integer<size_t>(fields[1]).value_or(0)] =
        from_hex(fields[3]).value_or("");
  }
  std::vector<std::string> records;
  for (const auto& [sender, parts] : senders) {
    if (parts.pieces.size() != parts.count) return fail("it lost part of a rank's output");
    std::string& record = records.emplace_back();
    for (const auto& [index, piece] : parts.pieces) record += piece;
  }
  return records;
}

}  // namespace rankrun::ctl
