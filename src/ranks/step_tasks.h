// The tasks of an srun step on this node, as their agent sees them. Slurm has started them, and each is the
// parent of its program (step/task.h). To a LocalJob they stand in for a keeper.
//
// The programs do not wait for the other nodes, so this exists before the job does:
//   1. Tasks connect, and once set_up() has been called they start their programs. What they report is kept.
//   2. When every node is ready, a LocalJob calls prepare() and order(), and hears all that has happened.
//   3. A task whose program has ended is let go, unless the job is ending: then it waits for settle().
// The last task is kept until leave(), because Slurm kills whatever outlasts a node's tasks.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "job/rank_observer.h"
#include "ranks/job_directory.h"
#include "ranks/keeper.h"
#include "wire/task_messages.h"

namespace rankrun::ranks {

class StepTasks final : public job::RankObserver {
 public:
  struct Events {
    os::Task changed;        // an answer of the is_ or are_ functions may have
    os::Task wants_wire_up;  // a rank does, and there is no LocalJob yet
    os::Task terminated;     // Slurm has sent the tasks SIGTERM
  };
  struct Setup {
    std::function<wire::TaskSetup(Rank)> for_task;
    wire::KeeperPrepared prepared;
    os::Fd pmix_port;            // may be empty
    bool has_pmi_ports = false;  // the PMI sockets that tasks hand over are listening ones
  };

  // `candidates` are the processes that Slurm has started here, of which each may turn out to be a task.
  StepTasks(os::Loop& loop, os::Fd listener, const IdSet& ranks, std::vector<pid_t> candidates,
            Events events);

  // ---- For the agent ----

  void set_up(Setup setup);
  // Each has made contact, or never will.
  bool are_all_known() const;
  bool are_all_finished() const;
  bool is_awaiting_verdict() const;

  bool is_told_to_end() const { return end_.has_value(); }
  // By rank, for those that have run.
  std::map<Rank, int> wait_statuses() const;

  void end(const wire::End& order);
  void settle(const wire::Verdict& verdict);
  // For a task to print before it exits.
  void say(const std::string& text) { unsaid_ += text; }
  // Removes the job's files, and lets the last task go.
  void leave();

  // ---- For the LocalJob ----

  void prepare(Keeper::Listener& listener);
  void order(const wire::KeeperOrder& order);
  void detach();
  int pmix_port() const { return pmix_port_ ? pmix_port_->fd() : -1; }
  // HostJob has taken in the exit of this rank.
  void exit_judged(Rank rank, bool is_job_ending);
  void signal(Rank rank, int number);
  void freeze(pid_t program_pid);
  void take_stack(Rank rank, bool with_side_stacks, std::function<void(wire::RankStacks)> done);
  void rank_joined(Rank rank) override;

 private:
  struct Connection {
    std::unique_ptr<os::Watch> socket;
    std::optional<os::PacketChannel> channel;
    std::optional<Rank> rank;
  };
  struct Task {
    Connection* connection = nullptr;  // until it is let go, or dies
    bool is_known = false;
    pid_t own_pid = 0;
    pid_t program_pid = 0;
    IdSet cpus;
    std::unique_ptr<os::Watch> pmi;  // until the LocalJob has it
    std::optional<wire::RankExited> exit;
    std::function<void(wire::RankStacks)> on_stack;
    bool is_finished = false;      // with its epilogs, and its leftovers if it was told to end
    bool is_being_judged = false;  // see exit_judged()
    bool needs_verdict = false;
    bool was_ended = false;  // by us
  };

  void admit();
  void read(Connection& connection);
  void on(Connection& connection, const wire::TaskHello& hello);
  void on(Task& task, const wire::RankStarted& started, os::Packet& packet);
  void on(Task& task, const wire::Terminated& terminated, os::Packet& packet);
  static void on(Task& task, const wire::RankStacks& stack, os::Packet& packet);
  void on(Task& task, const wire::RankExited& exit, os::Packet& packet);
  void on(Task& task, const wire::Casualty& casualty, os::Packet& packet);
  void on(Task& task, const wire::KeeperFinished& finished, os::Packet& packet);
  void on_gone(Rank rank, int wait_status);
  void look_for_missing();

  void obey(const wire::StartRanks& order);
  void obey(const wire::Signal& order);
  void obey(const wire::End& order) { end(order); }
  void obey(const wire::MakeFiles& order);
  void obey(const wire::SegmentsSeen& seen);
  void obey(const wire::Lease& /*lease*/) {}  // a step is never restarted
  void obey(const wire::LetGo& /*order*/) {}  // or held

  static void send(Task& task, const wire::TaskOrder& order);
  void start(Rank rank);
  void pass_on_start(Rank rank);
  void pass_on_exit(Rank rank);
  void review();
  void release(Rank rank);

  os::Loop& loop_;
  Events events_;
  os::Watch listener_socket_;
  std::list<Connection> connections_;
  std::map<Rank, Task> tasks_;
  std::set<pid_t> candidates_;
  bool knows_candidates_;
  Instant began_at_ = os::now();
  os::Timer search_timer_;
  os::Timer review_timer_;

  std::optional<Setup> setup_;
  std::optional<os::Watch> pmix_port_;
  std::optional<JobDirectory> directory_;
  Keeper::Listener* listener_ = nullptr;
  bool has_started_ = false;  // the LocalJob has
  bool has_said_finished_ = false;
  std::vector<wire::Casualty> casualties_;
  std::optional<wire::End> end_;
  std::optional<wire::Verdict> verdict_;
  std::string unsaid_;
};

}  // namespace rankrun::ranks
