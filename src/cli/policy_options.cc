#include <array>

#include "cli/options.h"
#include "cli/values.h"

namespace rankrun::cli {
namespace {

Result<> add_explained(Parsing& parsing, std::string_view names) {
  for (const std::string_view name : split(names, ',')) {
    RANKRUN_TRY(store(parsing.request.policy.explained.emplace_back(), variable_name_value(name)));
  }
  return {};
}

Result<> set_transport_interface(Parsing& parsing, std::string_view name) {
  if (words(name).size() != 1) return fail("needs one name, such as eth0");
  parsing.request.policy.input.transport_interface = trim(name);
  return {};
}

constexpr auto kPolicyOptions = std::to_array<Option>({
    {"--policy", "FILE", "apply these rules after the site's and yours",
     [](Parsing& p, std::string_view v) {
       return store(p.request.policy.files.emplace_back(), text_value(v));
     }},
    {"--explain", "NAME|all", "start nothing; show where a variable came from", add_explained},
    {"--transport", "NAME", "shm, tcp, ucx, ofi, psm2 or usnic, for any MPI",
     [](Parsing& p, std::string_view v) { return store(p.request.policy.input.transport, text_value(v)); }},
    {"--transport-iface", "NAME", "the interface or device for MPI's traffic", set_transport_interface},
    {"--fast-start", "", "let MPI skip probing for absent fabrics",
     [](Parsing& p, std::string_view) { return turn_on(p.request.policy.input.fast_start); }},
});

}  // namespace

std::span<const Option> policy_options() { return kPolicyOptions; }

}  // namespace rankrun::cli
