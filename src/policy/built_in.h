// What rankrun knows about MPI libraries and fabrics (docs/transports.md). Each *_rule function gives an
// ordinary Rule, which HostPolicy evaluates with those from files, so that --explain shows it and a site can
// override it. They are tables here, not TOML, so that a launch without a policy parses nothing.
#pragma once

#include "policy/facts.h"

namespace rankrun::policy {

// What the libraries need in order to start under rankrun. `environment` is the host's.
Rule library_rule(const plan::JobSpec& spec, const plan::HostFacts& host, const Environment& environment);

// What a host has that MPI libraries probe for.
struct Equipment {
  bool has_fabric = false;
  bool has_gpu = false;
};
Equipment find_equipment(const std::string& sysfs);
// --fast-start: turns off the probing for what the host lacks.
Rule fast_start_rule(const Equipment& equipment, bool is_one_host);

// --transport and --transport-iface, in the variables of every MPI library that rankrun knows.
Rule transport_rule(const plan::PolicyInput& input);
// The built-in ones; rules can add more.
std::vector<std::string_view> transport_names();
// Whether one of its conditions tests --transport.
bool is_about_transport(const Rule& rule);
// Whether the transport is known, to rankrun or to a rule, and can reach all of the job's hosts.
Result<> check_transport(const plan::JobSpec& spec);
// Whether this host has the interface, where it names a network interface.
Result<> check_transport_interface(const plan::PolicyInput& input);

}  // namespace rankrun::policy
