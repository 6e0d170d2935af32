// A pretended job: its variables, its files and its scheduler's commands.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdlib>
#include <fstream>

#include "os/files.h"
#include "starters/choice.h"

namespace rankrun::starters {

class Scene : public testing::Test {
 protected:
  using Variables = std::vector<std::string>;

  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { os::remove_tree(folder_); }

  std::string file(const std::string& name, std::string_view contents) const {
    std::string path = folder_ + "/" + name;
    std::ofstream(path) << contents;
    return path;
  }
  void command(const std::string& name, const std::string& script) const {
    chmod(file(name, "#!/bin/sh\n" + script).c_str(), 0700);
  }

  Result<Choice> choose(Variables variables, std::string_view hosts = "", const std::string& wanted = "") {
    variables.push_back("PATH=" + folder_);
    plan::HostTable listed;
    RANKRUN_TRY(listed.add_list(hosts));
    notes_.clear();
    return Choice::make({Environment(std::move(variables)), listed.hosts(), {}, "here"}, wanted, notes_);
  }

  Result<plan::Inventory> inventory(Variables variables, std::string_view hosts = "",
                                    const std::string& wanted = "") {
    return choose(std::move(variables), hosts, wanted).and_then(&Choice::inventory);
  }

  // The host of each rank, as in "a a b", or else the error's message.
  std::string ranks(Variables variables, std::string_view hosts = "", const plan::RankRequest& request = {},
                    bool oversubscribe = false) {
    const auto placed = inventory(std::move(variables), hosts).and_then([&](const plan::Inventory& found) {
      return plan::place_job(found, request, oversubscribe);
    });
    if (!placed) return placed.error().message;
    std::vector<std::string> names;
    names.reserve(placed->layout.size());
    for (Rank rank = 0; rank < placed->layout.size(); ++rank)
      names.push_back(placed->inventory.hosts[placed->layout.host_of(rank)].name);
    return join(names, " ");
  }

  Result<Start> start(Variables variables, const std::vector<plan::Host>& hosts) {
    return choose(std::move(variables)).and_then([&](const Choice& choice) {
      return choice.prepare_start(hosts);
    });
  }

  std::string folder_ = testing::TempDir() + "starters-XXXXXX";
  std::vector<std::string> notes_;
};

}  // namespace rankrun::starters
