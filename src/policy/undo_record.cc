#include "policy/undo_record.h"

#include <set>

#include "base/text.h"

namespace rankrun::policy {
namespace {

// The record is "name:before:after,...", each part in hex, or "-" for a variable that is not set.
std::string record_part(std::optional<std::string_view> value) { return value ? to_hex(*value) : "-"; }

}  // namespace

void add_undo_record(Environment& after, const Environment& before) {
  constexpr size_t kLongestRecord = 100'000;  // exec refuses a variable of 128 KiB
  std::set<std::string> names;
  for (const Environment* environment : {&before, &std::as_const(after)}) {
    for (const std::string& entry : environment->entries()) names.emplace(Environment::name_of(entry));
  }
  std::string record;
  for (const std::string& name : names) {
    if (before.get(name) == after.get(name)) continue;
    const std::string item =
        format("{}:{}:{},", to_hex(name), record_part(before.get(name)), record_part(after.get(name)));
    if (record.size() + item.size() <= kLongestRecord) record += item;
  }
  if (!record.empty()) after.set(kUndoVariable, record);
}

void undo_recorded_changes(Environment& environment) {
  if (!environment.has(kUndoVariable)) return;
  const std::string record(*environment.get(kUndoVariable));
  environment.unset(kUndoVariable);
  for (const std::string_view item : split(record, ',')) {
    const auto parts = split(item, ':');
    const auto name = parts.size() == 3 ? from_hex(parts[0]) : std::nullopt;
    if (!name || record_part(environment.get(*name)) != parts[2]) continue;
    if (const auto before = from_hex(parts[1])) {
      environment.set(*name, *before);
    } else {
      environment.unset(*name);
    }
  }
}

}  // namespace rankrun::policy
