#include "cli/program_rules.h"

#include <algorithm>

#include "base/shell_words.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace {

// Doubles every '%' that is to stay one, while the quotes that say so are still there.
std::string with_literal_percents_doubled(std::string_view command) {
  std::string marked;
  bool is_quoted = false;
  for (size_t i = 0; i < command.size(); ++i) {
    is_quoted ^= command[i] == '\'';
    const std::string_view field = command.substr(i, 2);
    if (command[i] == '%' && (is_quoted || (field != "%t" && field != "%o"))) marked += '%';
    marked += command[i];
  }
  return marked;
}

std::string with_fields_filled(std::string_view word, Rank rank, uint32_t offset) {
  std::string filled;
  for (size_t i = 0; i < word.size(); ++i) {
    const bool is_field = word[i] == '%' && i + 1 < word.size();
    if (is_field) ++i;
    if (is_field && word[i] != '%') {
      filled += std::to_string(word[i] == 't' ? rank : offset);
    } else {
      filled += word[i];
    }
  }
  return filled;
}

constexpr uint32_t kNoRule = UINT32_MAX;

// Positions in `rules`.
Result<std::vector<uint32_t>> rule_of_each_rank(const std::vector<ProgramRule>& rules, uint32_t rank_count) {
  std::vector<uint32_t> rule_of(rank_count, kNoRule);
  bool has_rest = false;
  for (uint32_t position = 0; position < rules.size(); ++position) {
    const IdSet& ranks = rules[position].ranks;
    if (ranks.empty()) {
      if (!has_rest) std::ranges::replace(rule_of, kNoRule, position);
      has_rest = true;
      continue;
    }
    if (ranks.ranges().back().end > rank_count) {
      return fail(format("--multi-prog names rank {}, and the job has {}", ranks.ranges().back().end - 1,
                         counted(rank_count, "rank")));
    }
    for (const Rank rank : ranks.ids()) {
      if (rule_of[rank] != kNoRule) return fail(format("--multi-prog names rank {} twice", rank));
      rule_of[rank] = position;
    }
  }
  return rule_of;
}

}  // namespace

Result<ProgramRule> parse_program_rule(std::string_view line) {
  RANKRUN_ASSIGN(std::vector<std::string> fields, split_command(with_literal_percents_doubled(line)));
  const auto ranks = fields.empty() || fields[0] == "*" ? IdSet() : id_list_value(fields[0]);
  if (!ranks || fields.size() < 2)
    return fail(format("{} cannot be read", in_quotes(line)),
                "Write ranks, as in 0,2-5 or *, and then a program.");
  fields.erase(fields.begin());
  return ProgramRule{*ranks, std::move(fields)};
}

Result<std::vector<ProgramRequest>> apply_program_rules(const std::vector<ProgramRule>& rules,
                                                        const ProgramRequest& base, uint32_t rank_count) {
  RANKRUN_ASSIGN(const std::vector<uint32_t> rule_of, rule_of_each_rank(rules, rank_count));
  std::vector<uint32_t> ranks_so_far(rules.size());
  std::vector<ProgramRequest> programs;
  JobSize size;
  for (Rank rank = 0; rank < rank_count; ++rank) {
    if (rule_of[rank] == kNoRule) return fail(format("--multi-prog has no program for rank {}", rank));
    const ProgramRule& rule = rules[rule_of[rank]];
    const uint32_t offset = rule.ranks.empty() ? rank : ranks_so_far[rule_of[rank]];
    ++ranks_so_far[rule_of[rank]];
    std::vector<std::string> arguments;
    arguments.reserve(rule.arguments.size() + base.arguments.size());
    for (const std::string& word : rule.arguments)
      arguments.push_back(with_fields_filled(word, rank, offset));
    arguments.insert(arguments.end(), base.arguments.begin(), base.arguments.end());
    if (programs.empty() || programs.back().arguments != arguments) {
      RANKRUN_TRY(size.add_program(arguments, base.directory));
      RANKRUN_TRY(size.add_edits(base.edits));
      programs.push_back(base);
      programs.back().arguments = std::move(arguments);
      programs.back().rank_count = 0;
    }
    ++*programs.back().rank_count;
  }
  return programs;
}

}  // namespace rankrun::cli
