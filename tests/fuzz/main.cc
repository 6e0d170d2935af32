// One program for all targets. libFuzzer leaves options with two dashes to us.
//
//   fuzz --prepare=FOLDER          writes FOLDER/NAME/seeds/ and FOLDER/NAME/dictionary for each target
//   fuzz --target=NAME OPTION...   libFuzzer's usual command line
#include <cstdio>
#include <cstdlib>

#include "base/text.h"
#include "os/files.h"
#include "target.h"

namespace rankrun::fuzz {
namespace {

void (*chosen_parser)(std::string_view) = nullptr;

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto table : {notation_targets, host_targets, command_line_targets, pmi_targets, link_targets,
                           policy_targets, memory_targets, sweep_and_join_targets}) {
    for (Target& target : table()) all.push_back(std::move(target));
  }
  return all;
}

void save_as(const std::string& path, std::string_view contents) {
  os::make_parent_directories(path);
  require(os::replace_file(path, contents).has_value(), "the folder can be written");
}

void prepare(const Target& target, std::string_view folder) {
  for (size_t i = 0; i < target.seeds.size(); ++i)
    save_as(format("{}/{}/seeds/{:02}", folder, target.name, i), target.seeds[i]);
  std::vector<std::string_view> entries = words(target.dictionary);
  entries.insert(entries.end(), {"\n", "\f", "4294967295", "18446744073709551615"});
  std::string dictionary;
  for (const std::string_view entry : entries) {
    dictionary += '"';
    for (const char c : entry) dictionary += "\\x" + to_hex({&c, 1});
    dictionary += "\"\n";
  }
  save_as(format("{}/{}/dictionary", folder, target.name), dictionary);
}

void follow(std::string_view option) {
  const std::string_view value = option.substr(option.find('=') + 1);
  const bool prepares = option.starts_with("--prepare=");
  for (const Target& target : all_targets()) {
    if (prepares) prepare(target, value);
    if (option.starts_with("--target=") && value == target.name) chosen_parser = target.run;
  }
  if (prepares) std::exit(0);
  if (chosen_parser != nullptr) return;
  std::fputs("fuzz: the first option must be --prepare=FOLDER, or --target= and a target's name\n", stderr);
  std::exit(2);
}

}  // namespace

void require(bool holds, std::string_view property) {
  if (holds) return;
  std::fputs(format("fuzz: it is not true that {}\n", property).c_str(), stderr);
  std::abort();
}

std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\f'));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

bool asks_for_many(std::string_view input) {
  constexpr uint32_t kFew = 32;
  constexpr uint32_t kBeyondEveryLimit = 1U << 25;
  for (size_t start = 0; (start = input.find_first_of("0123456789", start)) != std::string_view::npos;) {
    const std::string_view digits = input.substr(start, input.find_first_not_of("0123456789", start) - start);
    const uint32_t number = parse_integer<uint32_t>(digits).value_or(kBeyondEveryLimit);
    if (number > kFew && number < kBeyondEveryLimit) return true;
    start += digits.size();
  }
  return false;
}

}  // namespace rankrun::fuzz

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  rankrun::fuzz::follow(*argc > 1 ? (*argv)[1] : "");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  rankrun::fuzz::chosen_parser({reinterpret_cast<const char*>(data), size});
  return 0;
}
