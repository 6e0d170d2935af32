#include "wire/codec.h"

#include "wire/archive.h"
#include "wire/copies.h"
#include "wire/task_messages.h"

namespace rankrun::wire {

std::string encode(const Envelope& envelope) { return to_bytes(envelope); }
std::string encode_order(const KeeperOrder& order) { return to_bytes(order); }
std::string encode_event(const KeeperEvent& event) { return to_bytes(event); }
std::string encode_task_order(const TaskOrder& order) { return to_bytes(order); }
std::string encode_task_event(const TaskEvent& event) { return to_bytes(event); }

Result<Envelope> decode(std::string_view bytes) { return from_bytes<Envelope>(bytes); }
Result<KeeperOrder> decode_order(std::string_view bytes) { return from_bytes<KeeperOrder>(bytes); }
Result<KeeperEvent> decode_event(std::string_view bytes) { return from_bytes<KeeperEvent>(bytes); }
Result<TaskOrder> decode_task_order(std::string_view bytes) { return from_bytes<TaskOrder>(bytes); }
Result<TaskEvent> decode_task_event(std::string_view bytes) { return from_bytes<TaskEvent>(bytes); }

std::string encode_copy_order(const CopyOrder& order) { return to_bytes(order); }
std::string encode_copy_event(const CopyEvent& event) { return to_bytes(event); }
Result<CopyOrder> decode_copy_order(std::string_view bytes) { return from_bytes<CopyOrder>(bytes); }
Result<CopyEvent> decode_copy_event(std::string_view bytes) { return from_bytes<CopyEvent>(bytes); }

}  // namespace rankrun::wire
