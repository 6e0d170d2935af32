// Sends the files that a launch's jobs bring along: the front end's side of wire/copies.h.
//
// It is shown the messages that pass between the launch and the tree, and needs nothing else. A job's copy
// begins with its Prepare, so a spawned job and another attempt each get their own. Files are read on a
// thread.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "frontend/copy_list.h"
#include "frontend/file_worker.h"
#include "wire/messages.h"

namespace rankrun::frontend {

class FileSender {
 public:
  using Send = std::function<void(wire::Envelope)>;

  FileSender(os::Loop& loop, Send send) : loop_(loop), send_(std::move(send)) {}

  // Every message, in either direction. It sends nothing before it returns.
  void note(const wire::Envelope& envelope);

 private:
  class RoundReader;

  struct Copy {
    explicit Copy(os::Loop& loop) : worker(loop) {}

    FileWorker worker;
    Shared<wire::CopyList> list;
    bool is_only_offered = false;
    std::shared_ptr<RoundReader> round;  // while it has more to read
    uint64_t steps = 0;                  // that have been sent
    wire::CopyTaken taken;
    bool is_reading = false;
    bool is_over = false;
  };

  void begin(wire::JobKey key, const Shared<plan::JobSpec>& spec);
  void offer(wire::JobKey key, wire::CopyList list);
  void proceed(wire::JobKey key);
  void read_more(wire::JobKey key, Copy& copy);
  void send_step(wire::JobKey key, wire::Message message);
  void end(wire::JobKey key, wire::CopyEnd order);

  os::Loop& loop_;
  Send send_;
  std::map<wire::JobKey, Copy> copies_;  // never erased, since a worker's thread may outlast its job
  CopiedPrograms programs_;
};

}  // namespace rankrun::frontend
