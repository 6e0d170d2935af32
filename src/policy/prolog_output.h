// What a prolog prints: the lines of Slurm's TaskProlog. As there, any other line is ignored.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/policy_input.h"

namespace rankrun::policy {

struct PrologOutput {
  std::vector<plan::Change> changes;  // from "export NAME=value" and "unset NAME"
  std::string printed;                // from "print text", in whole lines
};

PrologOutput read_prolog_output(std::string_view output);

}  // namespace rankrun::policy
